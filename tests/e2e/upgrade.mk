# This build and an older release on one address.
#
#   make test-upgrade                              builds the older release from git history
#   make test-upgrade OLD_LIBRARY=libpprofshim.so  for a checkout without history

# The last release whose group messages are of version 2.
OLD_RELEASE := 69d0757
OLD_SOURCE := $(BUILD)/release-$(OLD_RELEASE)
OLD_LIBRARY ?= $(OLD_SOURCE)/build/libpprofshim.so

$(OLD_SOURCE)/build/libpprofshim.so:
	@git cat-file -e $(OLD_RELEASE) 2>/dev/null || { \
		echo "This checkout lacks commit $(OLD_RELEASE): fetch it, or set OLD_LIBRARY." >&2; exit 1; }
	mkdir -p $(OLD_SOURCE) && git archive $(OLD_RELEASE) | tar -x -C $(OLD_SOURCE)
	$(MAKE) -s -C $(OLD_SOURCE) BUILD=build CFLAGS=-O1

.PHONY: test-upgrade
test-upgrade: $(LIBRARY) $(OLD_LIBRARY)
	OLD_LIBRARY=$(abspath $(OLD_LIBRARY)) $(PYTEST) tests/e2e/upgrade.py $(TESTS)
