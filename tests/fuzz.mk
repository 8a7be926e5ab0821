# A libFuzzer program for each tests/fuzz/NAME_fuzz.c, in a build of its own.

FUZZERS ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(sort $(wildcard tests/fuzz/*_fuzz.c)))
FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
FUZZ_OPTIONS := -max_len=4096 -timeout=30 -rss_limit_mb=4096 -entropic=0 -print_final_stats=1
# These start a cluster for each input, so a brief run tries fewer.
SLOW_FUZZERS := postgres request

fuzz_make = $(MAKE) BUILD=$(BUILD)/fuzz SANITIZE=1 CC='$(FUZZ_CC)' CXX='$(FUZZ_CC)' \
	OPTIMISE='-O1 -gline-tables-only -fsanitize=fuzzer-no-link' $(FUZZERS:%=$(BUILD)/fuzz/%.$(1))

.PHONY: fuzz fuzz-briefly

fuzz: ## run each fuzzer for ten minutes, from what its earlier runs found
	@deploy/setup.sh build test
	+@$(call fuzz_make,fuzzed)

fuzz-briefly: ## run each fuzzer a fixed number of times, from fixed seeds
	+@$(call fuzz_make,tried)

$(BUILD)/%_fuzz: $(BUILD)/obj/tests/fuzz/%_fuzz.c.o \
		$(call archives,$(addprefix tests/support/,fuzz simulation base) $(FOLDERS))
	@echo "ld  $@"
	@$(CC) $(LDFLAGS) -fsanitize=fuzzer -fsanitize-link-c++-runtime $^ $(LDLIBS) -lcmocka -o $@

$(BUILD)/%.seeds: $(BUILD)/%_fuzz
	@rm -rf $@ && $< --seeds $@

# A failing input is kept as NAME-crash-HASH, which the program takes as its argument.
fuzz_run = $(BUILD)/$*_fuzz $(FUZZ_OPTIONS) -artifact_prefix=$(BUILD)/$*- $(1) $< >$@.log 2>&1 \
	&& echo "fuzz $*: $$(grep DONE $@.log)" || { tail -n 60 $@.log; false; }

# Neither is ever made, so each runs every time.
$(BUILD)/%.fuzzed: $(BUILD)/%.seeds
	@mkdir -p $(BUILD)/$*.corpus
	@$(call fuzz_run,-max_total_time=$(FUZZ_SECONDS) $(BUILD)/$*.corpus)

$(BUILD)/%.tried: $(BUILD)/%.seeds
	@rm -rf $@.corpus && mkdir $@.corpus
	@$(call fuzz_run,-seed=1 -runs=$(if $(filter $*,$(SLOW_FUZZERS)),1000,10000) \
		-reload=0 $@.corpus)
