# `make help` lists the targets.

BUILD ?= build
MAKEFLAGS += --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif
PYTHON := /usr/bin/python3

# Folders in link order: each uses only those after it.
FOLDERS := cli deploy replication agent broker client sql cached_table topics base
PACKAGES := libczmq libzmq liblz4 libxxhash simdjson libpcre2-8 libutf8proc libedit zlib libpq \
	libssl libcrypto libmicrohttpd libcurl libsodium

OPTIMISE ?= -O3 -g
WARNINGS := -Wall -Wextra -Wformat=2 -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
# Quiet where packages are missing, which $(BUILD)/packages.checked then reports by name.
pkg_config = $(shell pkg-config $(1) 2>/dev/null || true)
MSGPACK := $(if $(call pkg_config,--modversion msgpack-c),msgpack-c,msgpack)
CPPFLAGS += -I. -D_GNU_SOURCE $(if $(SANITIZE),-DWEIR_PORTABLE) \
	$(patsubst -I%,-isystem %,$(call pkg_config,--cflags $(PACKAGES) $(MSGPACK)))
CPPFLAGS := $(CPPFLAGS)
COMMON := $(OPTIMISE) $(WARNINGS) $(SANITIZERS) -fPIC -fvisibility=hidden -fno-math-errno \
	-ffp-contract=off -ffunction-sections -MMD -MP
CFLAGS += -std=c17 $(COMMON) -Wstrict-prototypes -Wmissing-prototypes
CXXFLAGS += -std=c++17 $(COMMON)
LDFLAGS += $(SANITIZERS) -pthread -Wl,--as-needed -Wl,--gc-sections
LDLIBS += $(call pkg_config,--libs $(PACKAGES) $(MSGPACK)) -lcctz -lstdc++ -lm

sources = $(sort $(shell find $(1) -name '*.c' -o -name '*.cc' 2>/dev/null))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(1))
archives = $(patsubst %,$(BUILD)/lib/%.a,$(1))
# Shows what the compiler says, and keeps it for `make lint`.
keep_warnings = 2>$@.warnings; status=$$?; cat $@.warnings >&2; exit $$status

.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.PHONY: all clean help

all: $(BUILD)/weir ## build the command and the client library

$(BUILD)/obj/%.c.o: %.c | $(BUILD)/packages.checked
	@mkdir -p $(@D)
	@echo "cc  $<"
	@$(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@ $(keep_warnings)

$(BUILD)/obj/%.cc.o: %.cc | $(BUILD)/packages.checked
	@mkdir -p $(@D)
	@echo "c++ $<"
	@$(CXX) $(CPPFLAGS) $(CXXFLAGS) -c $< -o $@ $(keep_warnings)

$(BUILD)/lib/%.a: $$(call objects,$$(call sources,$$*))
	@mkdir -p $(@D)
	@rm -f $@ && $(AR) rcsT $@ $^

$(BUILD)/weir: $(call archives,$(FOLDERS))
	@echo "ld  $@"
	@$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@

clean: ## remove everything that was built
	rm -rf $(BUILD)

PARTS := $(wildcard */*.mk tests/bench/*.mk)

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile $(PARTS) | expand -t 16

include $(PARTS)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
