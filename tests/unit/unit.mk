# Each tests/unit/*/test_NAME.c is a cmocka program, run under ASan and UBSan. Those named
# test_NAME_threads.c run under TSan. Each takes what it needs from an archive of all but the hooks.

TESTED_SOURCES := $(filter-out shim/shim.c shim/hooks/%,$(SOURCES)) \
	$(filter-out %/main.c,$(wildcard shim/tool/*.c shim/tool/*/*.c tests/unit/support/*.c))
THREAD_TESTS := $(wildcard tests/unit/*/test_*_threads.c)
ADDRESS_TESTS := $(filter-out $(THREAD_TESTS),$(wildcard tests/unit/*/test_*.c))
UNIT_PROGRAMS := $(ADDRESS_TESTS:%.c=$(BUILD)/asan/%) \
	$(THREAD_TESTS:%.c=$(BUILD)/tsan/%)

# $(call sanitized,FLAVOUR,COMPILER AND FLAGS)
define sanitized
$(call flavour,$(1),$(2))
$(BUILD)/$(1)/tested.a: $(call objects,$(1),$(TESTED_SOURCES))
	@rm -f $$@ && $(AR) qcs $$@ $$^
$(filter $(BUILD)/$(1)/%,$(UNIT_PROGRAMS)): %: %.c.o $(BUILD)/$(1)/tested.a
	$(2) $$^ $(ARCHIVES) -lcmocka -lm -o $$@
-include $(wildcard $(BUILD)/$(1)/tests/*/*.d $(BUILD)/$(1)/tests/*/*/*.d \
	$(BUILD)/$(1)/shim/tool/*.d $(BUILD)/$(1)/shim/tool/*/*.d)
endef

SANITIZE_ADDRESS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
$(eval $(call sanitized,asan,$(CC) $(SANITIZE_ADDRESS)))
$(eval $(call sanitized,tsan,$(CC) -O1 -g -fsanitize=thread))

# TSan can't lay out its memory under the widest address randomization, so that is switched off.
.PHONY: test-unit
test-unit: $(UNIT_PROGRAMS)
	@printf '%s\n' $^ | xargs -t -P "$$(nproc)" -n 1 setarch -R
