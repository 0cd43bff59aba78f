# Installing, the Debian package and the portable tarballs.

PREFIX ?= /usr/local
INSTALLED := bin/pprofshim bin/pprofshim-report lib/libpprofshim.so \
	share/man/man1/pprofshim.1 share/man/man1/pprofshim-report.1

.PHONY: install uninstall deb dist dist-aarch64 dist-musl test-dist test-dist-aarch64 test-dist-musl

# install(1) replaces a file and never writes into it, so programs that have it loaded are safe.
define install_under
install -D -m 755 -t '$(1)/bin' scripts/pprofshim $(TOOL)
install -D -m 644 $(LIBRARY) '$(1)/lib/libpprofshim.so'
install -D -m 644 -t '$(1)/share/man/man1' docs/pprofshim.1 docs/pprofshim-report.1
endef

install: $(LIBRARY) $(TOOL)
	$(call install_under,$(DESTDIR)$(PREFIX))

uninstall:
	rm -f $(INSTALLED:%='$(DESTDIR)$(PREFIX)/%')

DEB_MAINTAINER ?= pprofshim <pprofshim@example.org>

deb: $(LIBRARY) $(TOOL)
	rm -rf $(BUILD)/deb
	$(call install_under,$(BUILD)/deb/usr)
	scripts/build-deb $(BUILD)/deb $(VERSION) '$(DEB_MAINTAINER)'

# Each tarball is a build of its own, by the compiler that prepare-target sets up.
dist: tarball-$(ARCH)-glibc
dist-aarch64: tarball-aarch64-glibc
dist-musl: tarball-$(ARCH)-musl

$(BUILD)/targets/%/cc: scripts/prepare-target
	scripts/prepare-target $* $(@D)

tarball-%: $(BUILD)/targets/%/cc
	$(MAKE) all test-exports BUILD=$(<D)/build CC=$(abspath $<) \
		CPPFLAGS='$(if $(filter %-glibc,$*),-include shim/base/libc/old_glibc.h)'
	scripts/build-tarball $(<D) $(BUILD)/pprofshim-$(VERSION)-$*

# A tarball is tested in an empty root, and then by the core of the end-to-end tests.
test-dist: test-tarball-$(ARCH)-glibc
test-dist-aarch64: test-tarball-aarch64-glibc
test-dist-musl: test-tarball-$(ARCH)-musl

test-tarball-%: tarball-% | mimalloc-source
	scripts/test-tarball $(abspath $(BUILD)/targets/$* $(BUILD)/pprofshim-$(VERSION)-$*) $(TESTS)
