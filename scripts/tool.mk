# pprofshim-report. It takes what it needs of the library's own objects from an archive.

TOOL_SOURCES := $(wildcard shim/tool/*.c)

all test-e2e: $(TOOL)

$(BUILD)/release/shim.a: $(call objects,release,$(filter-out shim/shim.c shim/hooks/%,$(SOURCES)))
	@rm -f $@ && $(AR) qcs $@ $^

$(TOOL): $(call objects,release,$(TOOL_SOURCES)) $(BUILD)/release/shim.a
	$(CC) $(CFLAGS) $(LDFLAGS) -pie -Wl,--gc-sections,-z,now,-z,relro,-z,noexecstack \
		-Wl,--build-id,--as-needed $^ $(ARCHIVES) -ldl -lpthread -o $@

-include $(wildcard $(BUILD)/release/shim/tool/*.d)
