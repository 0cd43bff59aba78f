# Each tests/fuzz/fuzz_NAME.c is a libFuzzer target. It starts from the files in tests/fuzz/NAME/
# and from any that a rule for $(BUILD)/seeds/NAME builds.

FUZZERS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 120
FUZZ_COMPILER := clang $(SANITIZE_ADDRESS)

$(eval $(call sanitized,fuzz,$(FUZZ_COMPILER) -fsanitize=fuzzer-no-link))

$(BUILD)/fuzz/fuzz_%: $(BUILD)/fuzz/tests/fuzz/fuzz_%.c.o $(BUILD)/fuzz/tested.a
	$(FUZZ_COMPILER) -fsanitize=fuzzer $^ $(ARCHIVES) -o $@

$(BUILD)/seeds/%:
	@mkdir -p $@

# $(call fuzz,NAME,CORPUS,OPTIONS)
fuzz = mkdir -p $(2) && setarch -R $(BUILD)/fuzz/fuzz_$(1) $(3) -timeout=20 -verbosity=0 \
	-artifact_prefix=$(BUILD)/fuzz/$(1)- $(2) $(BUILD)/seeds/$(1) $(wildcard tests/fuzz/$(1)/)

.PHONY: fuzz test-fuzz
fuzz: $(FUZZERS:%=fuzz-%)
test-fuzz: $(FUZZERS:%=test-fuzz-%)

fuzz-%: $(BUILD)/fuzz/fuzz_% $(BUILD)/seeds/%
	$(call fuzz,$*,$(BUILD)/corpus/$*,-max_total_time=$(FUZZ_SECONDS))

test-fuzz-%: $(BUILD)/fuzz/fuzz_% $(BUILD)/seeds/%
	@rm -rf $(BUILD)/corpus/brief-$*
	$(call fuzz,$*,$(BUILD)/corpus/brief-$*,-seed=1 -runs=20000 -max_total_time=4)
