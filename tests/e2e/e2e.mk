# The end-to-end tests: real programs under the built library, read by real clients.
# `make test-e2e TESTS='-k fork'` passes options to pytest.

PYTEST := PPROFSHIM_LIBRARY=$(abspath $(LIBRARY)) PPROFSHIM_BUILD=$(abspath $(BUILD)) \
	/usr/bin/python3 -m pytest

.PHONY: test-e2e
test-e2e: $(LIBRARY)
	$(PYTEST) -n 2 tests/e2e $(TESTS)
