.PHONY: bench bench-four bench-nexmark bench-replication bench-history bench-postgres \
	bench-leaderboard bench-shards bench-failover bench-ready bench-programs

PEERS ?= $(BUILD)/peers
BENCH_ARGUMENTS = --build $(BUILD) --peers $(PEERS) $(BENCH)

bench: bench-ready ## measure Weir beside Flink, DuckDB, PostgreSQL and MariaDB
	@$(PYTHON) tests/bench/four_queries.py $(BENCH_ARGUMENTS)
	@$(PYTHON) tests/bench/nexmark.py $(BENCH_ARGUMENTS)
	@$(MAKE) bench-replication
	@$(MAKE) bench-history
	@$(MAKE) bench-postgres
	@$(MAKE) bench-leaderboard
	@$(MAKE) bench-shards
	@$(MAKE) bench-failover

bench-four: bench-ready ## only the four queries (BENCH='--query tumble --engine Weir')
	@$(PYTHON) tests/bench/four_queries.py $(BENCH_ARGUMENTS)

bench-nexmark: bench-ready ## only Nexmark
	@$(PYTHON) tests/bench/nexmark.py $(BENCH_ARGUMENTS)

bench-replication: ## only mirrors (BENCH='--case copy-orders')
	@deploy/setup.sh build test
	@$(MAKE) all
	@PYTHONPATH=tests/system $(PYTHON) tests/bench/replication.py $(BENCH_ARGUMENTS)

bench-history: bench-ready ## only history (BENCH='--engine Weir --growth 1')
	@$(MAKE) $(BUILD)/bench/ask
	@PYTHONPATH=tests/system $(PYTHON) tests/bench/history.py $(BENCH_ARGUMENTS)

bench-postgres: ## only look-ups through pgbench (BENCH='--part rate --seconds 3')
	@deploy/setup.sh build test
	@$(MAKE) all $(BUILD)/bench/update
	@PYTHONPATH=tests/system $(PYTHON) tests/bench/lookups.py $(BENCH_ARGUMENTS)

bench-leaderboard: ## only dataflows (BENCH='--part rate --events 50000')
	@deploy/setup.sh build test
	@$(MAKE) all
	@PYTHONPATH=tests/system $(PYTHON) tests/bench/leaderboard.py $(BENCH_ARGUMENTS)

bench-shards: ## only shards (BENCH='--query tumble')
	@deploy/setup.sh build bench
	@$(MAKE) all
	@$(PYTHON) tests/bench/shards.py $(BENCH_ARGUMENTS)

bench-failover: ## only replicas (BENCH='--part pause --repetitions 1')
	@deploy/setup.sh build test
	@$(MAKE) all
	@PYTHONPATH=tests/system $(PYTHON) tests/bench/failover.py $(BENCH_ARGUMENTS)

$(BUILD)/bench/update: $(BUILD)/obj/tests/bench/update.c.o $(call archives,$(USES_client))
	@mkdir -p $(@D)
	@echo "ld  $@"
	@$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(BUILD)/bench/ask: $(BUILD)/obj/tests/bench/ask.c.o $(call archives,$(USES_client))
	@mkdir -p $(@D)
	@echo "ld  $@"
	@$(CC) $(LDFLAGS) $^ $(LDLIBS) -lmariadb -o $@

bench-ready:
	@deploy/setup.sh build bench
	@tests/bench/peers.sh $(PEERS)
	@$(MAKE) all bench-programs

bench-programs: $(BUILD)/bench/nexmark_events $(BUILD)/bench/operators $(BUILD)/bench/classes/FlinkPeer.class

$(BUILD)/bench/operators $(BUILD)/bench/nexmark_events: $(BUILD)/bench/%: \
		$(BUILD)/obj/tests/bench/%.c.o $(call archives,replication $(USES_agent))
	@mkdir -p $(@D)
	@echo "ld  $@"
	@$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(BUILD)/bench/classes/FlinkPeer.class: $(wildcard tests/bench/*.java)
	@echo "javac $^"
	@javac -proc:none -Xlint:all,-path,-classfile,-deprecation -Werror \
		-cp '$(PEERS)/flink/pyflink/lib/*' -d $(@D) $^
