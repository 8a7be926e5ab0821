# libweir, static and shared, with a pkg-config file for use in place. Both export only weir_*.

LIBWEIR_ABI := 1
LIBWEIR_NEEDS = $(shell pkg-config --silence-errors --libs libczmq libzmq liblz4 libxxhash \
	simdjson libutf8proc libsodium libcrypto $(MSGPACK)) -lcctz -lstdc++ -lm -pthread
OBJCOPY ?= objcopy

all: $(BUILD)/libweir.a $(BUILD)/libweir.so $(BUILD)/weir.pc

# One object, in which all other names are local and so cannot clash with an application's.
$(BUILD)/obj/libweir.o: $(call objects,$(call sources,client)) $(call archives,topics base)
	@$(LD) -r --force-group-allocation $^ -o $@
	@$(OBJCOPY) --wildcard --keep-global-symbol='weir_*' $@

$(BUILD)/libweir.a: $(BUILD)/obj/libweir.o | $(BUILD)/weir.pc
	@echo "ar  $@"
	@rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/libweir.so: $(BUILD)/obj/libweir.o | $(BUILD)/weir.pc
	@echo "ld  $@"
	@$(CC) $(LDFLAGS) -shared -Wl,-soname,libweir.so.$(LIBWEIR_ABI) -Wl,-z,defs $^ \
		$(LIBWEIR_NEEDS) -o $@.$(LIBWEIR_ABI)
	@ln -sf libweir.so.$(LIBWEIR_ABI) $@

$(BUILD)/weir.pc: client/client.mk
	@mkdir -p $(@D)
	@printf '%s\n' 'Name: weir' 'Description: Client library for Weir' 'Version: $(LIBWEIR_ABI)' \
		'Cflags: -I$(CURDIR)/client' 'Libs: $${pcfiledir}/libweir.a $(LIBWEIR_NEEDS)' > $@
