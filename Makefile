# make          builds build/libpprofshim.so and build/pprofshim-report
# make deps     installs what building and testing need
# make demo     profiles a stock program and prints its top functions
# make test, lint, bench, fuzz, soak, install, uninstall, dist, deb: see docs/development.md

VERSION := $(shell sed -n 's/^version=//p' scripts/pprofshim 2>/dev/null)
BUILD ?= build
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
LIBRARY := $(BUILD)/libpprofshim.so
TOOL := $(BUILD)/pprofshim-report

CFLAGS ?= -O2 -g
# A newer compiler's warning fails our own checks, and not a user's build.
export WERROR ?= $(if $(filter check test% lint% fuzz%,$(MAKECMDGOALS)),-Werror)
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wundef $(WERROR)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DPPROFSHIM_VERSION='"$(VERSION)"' -I. \
	-isystem $(BUILD)/generated -isystem $(BUILD)/libunwind/include
# Hooks have libc's own names, so its checked wrappers must stay out of the way.
CODE := -fPIC -fvisibility=hidden -fno-plt -ffunction-sections -fdata-sections \
	-fasynchronous-unwind-tables -U_FORTIFY_SOURCE
# Intel's processors from Skylake to Cascade Lake decode a jump slowly if it crosses 32 bytes.
JUMPS := -Wa,-malign-branch-boundary=32,-malign-branch=jcc+fused+jmp+indirect+call+ret
CODE += $(shell $(CC) $(JUMPS) -c -xc /dev/null -o /dev/null 2>/dev/null && echo $(JUMPS))
LIBUNWIND := $(BUILD)/libunwind/libunwind.a
ARCHIVES := $(LIBUNWIND) -l:libprotobuf-c.a -l:libz.a -l:libiberty.a -l:libzstd.a -l:liblzma.a
LINKING := -shared -Wl,--version-script=shim/exports.map,--gc-sections,-z,now,-z,relro,-z,defs \
	-Wl,-z,nodelete,-z,noexecstack,-z,separate-code,-Bsymbolic-functions,--build-id \
	-Wl,--hash-style=gnu,--sort-section=alignment,--as-needed

GENERATED := $(patsubst encoder/%.proto,$(BUILD)/generated/%.pb-c.c,$(wildcard encoder/*.proto))
C_SOURCES := $(sort $(shell find shim encoder -name '*.c' -not -path 'shim/tool/*' 2>/dev/null))
# Code that runs only for a request is linked last, so that an idle process maps fewer pages.
ON_REQUEST := encoder/% shim/symbols/% shim/server/pages/% shim/server/routes/%
SOURCES := $(filter-out $(ON_REQUEST),$(C_SOURCES)) shim/base/arch/$(ARCH).S \
	$(filter $(ON_REQUEST),$(C_SOURCES)) $(GENERATED)
ASSETS := $(wildcard shim/server/pages/*.html shim/server/pages/*.css shim/server/pages/*.js)

# $(call objects,FLAVOUR,SOURCES)
objects = $(patsubst %,$(BUILD)/$(1)/%.o,$(2))

# $(call flavour,NAME,COMPILER AND FLAGS): the rules for one way of compiling the sources.
define flavour
$(BUILD)/$(1)/%.o: % Makefile | $(GENERATED)
	@mkdir -p $$(@D)
	$(2) $(LANGUAGE) $(CPPFLAGS) $(WARNINGS) -MMD -MP -c $$< -o $$@
$(call objects,$(1),$(wildcard shim/server/pages/*.c)): $(ASSETS)
$(call objects,$(1),shim/stack/cfi.c): $(LIBUNWIND)
-include $(patsubst %.o,%.d,$(call objects,$(1),$(SOURCES)))
endef

.PHONY: all clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(LIBRARY)

$(LIBRARY): $(call objects,release,$(SOURCES)) shim/exports.map
	$(CC) $(CFLAGS) $(LDFLAGS) $(LINKING) $(filter %.o,$^) $(ARCHIVES) -ldl -lpthread -o $@

$(eval $(call flavour,release,$(CC) $(CODE) $(CFLAGS)))

$(LIBUNWIND): scripts/build-libunwind
	source=$(or $(LIBUNWIND_SOURCE),$$(scripts/fetch-libunwind '$(CACHE)')) && \
		scripts/build-libunwind "$$source" $(@D) $(ARCH) $(CC) $(CODE) $(CPPFLAGS) $(CFLAGS)

$(BUILD)/generated/%.pb-c.c: encoder/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=encoder --c_out=$(@D) $<

clean:
	rm -rf $(BUILD)

FIRST := tests/unit/unit.mk scripts/deps.mk tests/e2e/runtimes.mk
include $(FIRST) $(filter-out $(FIRST),$(wildcard scripts/*.mk tests/*/*.mk))
