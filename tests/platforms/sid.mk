# make test-sid: builds the library on Debian sid, with warnings as errors, and takes profiles there.
# It needs root. To get today's sid, remove SID_ROOT.

SID_ROOT := $(CACHE)/roots/sid

.PHONY: test-sid
test-sid:
	tests/platforms/debian-root $(SID_ROOT) sid make
	DEBIAN_ROOT=$(SID_ROOT) PYTHONPATH=tests/e2e \
		$(PYTEST) -c tests/e2e/pytest.ini tests/platforms/sid.py $(TESTS)
