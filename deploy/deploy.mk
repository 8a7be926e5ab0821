# Set-up, installing and lint. A target that installs packages does its work in a second make, because
# this one asked pkg-config before they were there.

.PHONY: install install-units
.PHONY: setup format lint lint-format lint-folders lint-shell lint-python lint-warnings lint-tidy

setup: ## install the packages that the build needs
	@deploy/setup.sh build

PREFIX ?= /usr/local

install: $(BUILD)/weir ## copy the command to /usr/local/bin (PREFIX, DESTDIR)
	install -D $< $(DESTDIR)$(PREFIX)/bin/weir

install-units: install ## the same, with the systemd units and an example of their settings
	install -D -m 644 deploy/weir.cfg $(DESTDIR)$(PREFIX)/share/weir/weir.cfg
	install -D -m 644 deploy/systemd/weir.sysusers $(DESTDIR)$(PREFIX)/lib/sysusers.d/weir.conf
	install -d $(DESTDIR)$(PREFIX)/lib/systemd/system
	for unit in $(notdir $(wildcard deploy/systemd/*.service)); do \
		sed 's|/usr/local|$(PREFIX)|' deploy/systemd/$$unit \
			>$(DESTDIR)$(PREFIX)/lib/systemd/system/$$unit || exit; \
	done

$(BUILD)/packages.checked: deploy/packages/build.txt
	@deploy/setup.sh --check build
	@mkdir -p $(@D) && touch $@

files_named = $(sort $(shell find $(wildcard $(FOLDERS) deploy examples tests) -name '$(1)'))
LINT_SOURCES = $(call files_named,*.c) $(call files_named,*.cc)
LINT_OBJECTS = $(call objects,$(LINT_SOURCES))
TYPED_PYTHON = $(filter-out tests/%,$(call files_named,*.py)) \
	$(filter tests/bench/%,$(call files_named,*.py))

format: ## lay out the C sources
	@clang-format -i $(LINT_SOURCES) $(call files_named,*.h)

lint: ## check layout, warnings, clang-tidy, the folder rule and the scripts
	@deploy/setup.sh build lint
	@$(MAKE) --keep-going lint-format lint-folders lint-shell lint-python lint-warnings lint-tidy
	@echo "lint found nothing"

lint-format:
	@clang-format --dry-run --Werror $(LINT_SOURCES) $(call files_named,*.h)

lint-folders:
	@$(PYTHON) deploy/check_folders.py

lint-shell:
	@shellcheck .ci/run $(call files_named,*.sh)

# A folder at a time, since scripts in different folders may share a name.
lint-python:
	@$(PYTHON) -m flake8 $(call files_named,*.py)
	@set -e; for folder in $(sort $(dir $(TYPED_PYTHON))); do \
		$(PYTHON) -m mypy --cache-dir=$(BUILD)/mypy/$$folder --no-error-summary $$folder*.py; \
	done

# The build keeps what the compiler said beside each object, so this needs no second compile.
lint-warnings: $$(LINT_OBJECTS)
	@! cat $(addsuffix .warnings,$^) 2>/dev/null | grep . >&2

# Examples include the public header by its installed name.
$(BUILD)/obj/examples/%.o $(BUILD)/tidy/examples/%.checked: CPPFLAGS += -Iclient

# Past this many states in one function the analyzer costs minutes and seldom finds more.
TIDY_FLAGS := -Xclang -analyzer-config -Xclang max-nodes=30000

lint-tidy: $$(addprefix $(BUILD)/tidy/,$$(addsuffix .checked,$$(LINT_SOURCES)))

# The object stands for the source and every header that it includes.
$(BUILD)/tidy/%.checked: $(BUILD)/obj/%.o .clang-tidy
	@mkdir -p $(@D)
	@echo "tidy $*"
	@clang-tidy --quiet $* -- -std=$(if $(filter %.cc,$*),c++17,c17) $(CPPFLAGS) $(TIDY_FLAGS) \
		>$@.log 2>&1 || { cat $@.log >&2; false; }
	@touch $@
