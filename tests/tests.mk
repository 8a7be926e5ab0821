# A cmocka program for each tests/FOLDER/NAME_test.c, linked with what FOLDER may use and with the
# helpers in tests/support/FOLDER/ of each of those folders.

USES_base := base
USES_topics := topics base
USES_cached_table := cached_table topics base
USES_sql := sql base
USES_broker := broker sql topics base
USES_deploy := deploy client topics base
USES_client := client topics base
USES_agent := agent client sql cached_table topics base
USES_replication := replication client topics base
USES_cli := $(FOLDERS)
USES_simulation := simulation $(FOLDERS)

uses = $(USES_$(firstword $(subst /, ,$(1))))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(sort $(shell find tests -name '*_test.c')))

$(BUILD)/tests/%_test: $(BUILD)/obj/tests/%_test.c.o \
		$$(call archives,$$(addprefix tests/support/,$$(call uses,$$*)) $$(call uses,$$*))
	@mkdir -p $(@D)
	@echo "ld  $@"
	@$(CC) $(LDFLAGS) $^ $(LDLIBS) -lcmocka -lcsv -o $@

# It shows that it fails with that function broken.
$(BUILD)/tests/simulation/failover_test: LDFLAGS += -Wl,--wrap=shipper_confirms

.PHONY: test unit unit-sanitized system

test: ## install what is missing, build, and run every test
	@deploy/setup.sh build demo test
	@$(MAKE) all unit
	@$(MAKE) unit-sanitized
	@$(MAKE) fuzz-briefly
	@$(MAKE) system

unit: $(addsuffix .run,$(UNIT_TESTS)) ## run the C tests

# Never made, so each runs every time. Its output is kept together.
%_test.run: %_test
	@$< >$<.log 2>&1; status=$$?; echo "== $<"; cat $<.log; exit $$status

unit-sanitized: ## run the C tests under ASan and UBSan, with the portable kernels
	@$(MAKE) unit BUILD=$(BUILD)/sanitized SANITIZE=1 OPTIMISE='-O1 -g'

# These tests mostly wait.
SYSTEM_JOBS ?= 4

system: all examples ## run the tests that drive whole processes and scripts
	@$(PYTHON) -m pytest -ra --numprocesses=$(SYSTEM_JOBS) --dist=loadfile tests/deploy tests/system
