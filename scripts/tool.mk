# pprofshim-report. It takes what it needs of the library's own objects from an archive.

TOOL_SOURCES := $(wildcard shim/tool/*.c shim/tool/*/*.c)

all test-e2e: $(TOOL)

$(BUILD)/release/shim.a: $(call objects,release,$(filter-out shim/shim.c shim/hooks/%,$(SOURCES)))
	@rm -f $@ && $(AR) qcs $@ $^

# musl.c is for the archives that follow ours, so the linker would not take it from there.
$(TOOL): $(call objects,release,$(TOOL_SOURCES) shim/base/libc/musl.c) $(BUILD)/release/shim.a
	$(CC) $(CFLAGS) $(LDFLAGS) -pie -Wl,--gc-sections,-z,now,-z,relro,-z,noexecstack \
		-Wl,--build-id,--as-needed $^ $(ARCHIVES) -ldl -lpthread -o $@

-include $(TOOL_SOURCES:%=$(BUILD)/release/%.d)
