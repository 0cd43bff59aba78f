# What test_symbols.py sets beside llvm-symbolizer, and the files that the ELF fuzzer starts from.

SYMBOLIZE_SOURCES := $(filter shim/symbols/% shim/base/% shim/support/%,$(SOURCES))

$(BUILD)/release/symbols.a: $(call objects,release,$(SYMBOLIZE_SOURCES))
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/symbolize: $(BUILD)/release/tests/e2e/symbols/symbolize.c.o $(BUILD)/release/symbols.a \
		| $(LIBUNWIND)
	$(CC) $(CFLAGS) $^ $(ARCHIVES) -o $@

-include $(BUILD)/release/tests/e2e/symbols/symbolize.c.d

test-e2e: $(BUILD)/symbolize

SEED := -O2 -shared -fPIC -nostdlib -Wl,-z,noseparate-code tests/hosts/symbols/seed.cc

$(BUILD)/seeds/elf: tests/hosts/symbols/seed.cc
	@mkdir -p $@
	c++ $(SEED) -gdwarf-3 -o $@/gcc-3
	c++ $(SEED) -gdwarf-5 -o $@/gcc-5
	c++ $(SEED) -gdwarf-5 -gz -o $@/compressed
	c++ $(SEED) -s -o $@/stripped
	clang++ $(SEED) -gdwarf-5 -ffunction-sections -o $@/clang-5
	objcopy --compress-debug-sections=zstd $@/gcc-5 $@/zstd
	xz <$@/gcc-3 >$@.xz && objcopy --add-section .gnu_debugdata=$@.xz $@/stripped $@/mini
	c++ $(SEED) -gdwarf-5 -gsplit-dwarf -o $@/split
	c++ $(SEED) -g -fno-exceptions -fno-asynchronous-unwind-tables -o $@/debug-frame
	c++ $(SEED) -Wl,--no-eh-frame-hdr -o $@/no-header
	cp $@/gcc-5 $@/sup-1 && cp $@/gcc-5 $@/sup-2 && dwz --dwarf-5 -m $@/sup $@/sup-1 $@/sup-2
	@touch $@
