.PHONY: bench bench-programs

PEERS ?= $(BUILD)/peers

bench: ## measure Weir beside Flink and DuckDB (BENCH='--rows N --query tumble --engine Weir')
	@deploy/setup.sh build bench
	@tests/bench/peers.sh $(PEERS)
	@$(MAKE) all bench-programs
	@$(PYTHON) tests/bench/four_queries.py --build $(BUILD) --peers $(PEERS) $(BENCH)

bench-programs: $(BUILD)/bench/operators $(BUILD)/bench/classes/FlinkPeer.class

$(BUILD)/bench/operators: $(BUILD)/obj/tests/bench/operators.c.o $(call archives,$(USES_agent))
	@mkdir -p $(@D)
	@echo "ld  $@"
	@$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(BUILD)/bench/classes/FlinkPeer.class: tests/bench/FlinkPeer.java
	@echo "javac $<"
	@javac -proc:none -Xlint:all,-path,-classfile,-deprecation -Werror \
		-cp '$(PEERS)/flink/pyflink/lib/*' -d $(@D) $<
