# make test-arm64: real programs and some hazards on Debian 13's arm64 kernel, under qemu.
#
#   ARM64_HAZARDS='fibers or small_stacks'   picks from test_hazards.py and test_unmapping.py
#   ARM64_ALSO='COMMAND'                     is one more shell command for the same boot
#
# The machine has gcc, g++, pytest and a copy of tests/, and $PPROFSHIM_LIBRARY is the tarball's.

ARM64_SUITE := trixie
ARM64_MACHINE := $(CACHE)/arm64-$(ARM64_SUITE)
ARM64_PACKAGES := dash coreutils util-linux gcc g++ libc6-dev python3 python3-pytest \
	redis-server redis-tools nodejs libjemalloc-dev libgoogle-perftools-dev
ARM64_HAZARDS ?= fibers or own_faults or (test_native_stacks and (plain or replaced)) or \
	allocators-linked_jemalloc or throws_linked_tcmalloc
ARM64_ALSO ?= true
unexport ARM64_ALSO

ARM64_TARGET := $(BUILD)/targets/aarch64-glibc
ARM64_TARBALL := $(BUILD)/pprofshim-$(VERSION)-aarch64-glibc/libpprofshim.so
ARM64_OWN := $(ARM64_TARGET)/$(ARM64_SUITE)/libpprofshim.so

# tar drops a path's leading slash, and the command starts where the files are.
define ARM64_COMMAND
export PYTHONPATH=tests/e2e PPROFSHIM_LIBRARY=$$PWD/$(ARM64_TARBALL) OTHER_LIBRARY=$$PWD/$(ARM64_OWN)
python3 -m pytest -c tests/e2e/pytest.ini --rootdir=. --noconftest --color=no -v -rP $(TESTS) \
	tests/platforms/arm64.py tests/e2e/safety/test_hazards.py tests/e2e/safety/test_unmapping.py \
	-k 'arm64.py or ($(ARM64_HAZARDS))'
tests=$$?
($(value ARM64_ALSO)) && exit $$tests
endef

# The second library is as that Debian would build it: from its own libunwind, and with signed
# return addresses.
.PHONY: test-arm64
test-arm64: export COMMAND = $(ARM64_COMMAND)
test-arm64: tarball-aarch64-glibc
	source=$$(scripts/fetch-libunwind '$(CACHE)' $(ARM64_SUITE)) && \
		$(MAKE) test-exports BUILD=$(ARM64_TARGET)/$(ARM64_SUITE) CC=$(abspath $(ARM64_TARGET)/cc) \
		LIBUNWIND_SOURCE="$$source" CFLAGS='-O2 -mbranch-protection=standard' \
		CPPFLAGS='-include shim/base/libc/old_glibc.h'
	tests/platforms/arm64-disk $(ARM64_MACHINE) $(ARM64_SUITE) $(ARM64_PACKAGES)
	tests/platforms/arm64-run $(ARM64_MACHINE) "$$COMMAND" tests $(ARM64_TARBALL) $(ARM64_OWN)
