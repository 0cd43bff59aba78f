# The end-to-end tests: real programs under the built library, read by real clients.
#
#   make test-e2e TESTS='-k fork'    passes options to pytest
#   make soak SOAK_SECONDS=600       every real program for that long, SOAK_JOBS at a time
#   make hazards HAZARD_RUNS=50      every hazard that many times, HAZARD_JOBS at a time
#   make test-unmapping              memory is taken away under every reader, for ten minutes
#   make test-runtimes               every Python and node, and the long tests of them
#   make test-firefox                the pages' tests, in Firefox
#   make test-two-builds             compares two builds of one program, for twenty seeds
#   make test-look-back              asks about an incident three minutes after it
#   make test-healthy                redis and nginx under load for ten minutes have no stall
#   make test-burst                  asks for a burst of CPU half an hour after it
#   make test-leaks                  asks for the leaks of each pattern of growth, with 20 seeds

SOAK_SECONDS ?= 600
# A soak compares thirds of equal work. A program that shares a processor does many times more in
# its last third, as its neighbours finish.
SOAK_JOBS ?= $(shell nproc)
UNMAPPING_SECONDS ?= 600
HAZARD_RUNS ?= 50
HAZARD_JOBS ?= 2
# The tests that sleep longest go first, so that no worker is left sleeping alone at the end.
E2E_FIRST := tests/e2e/threads/ tests/e2e/server/
E2E := $(E2E_FIRST) $(filter-out $(E2E_FIRST),$(wildcard tests/e2e/*/ tests/e2e/test_*.py))
# Most tests spend their time waiting.
E2E_JOBS ?= 4
# A job in a script's background inherits an ignored SIGQUIT, which some hosts must die of.
PYTEST = PPROFSHIM_LIBRARY=$(abspath $(LIBRARY)) PPROFSHIM_BUILD=$(abspath $(BUILD)) \
	RUNTIMES='$(RUNTIMES)' RUNTIMES_HOME=$(RUNTIMES_HOME) \
	env --default-signal=QUIT /usr/bin/python3 -m pytest

UNOPTIMIZED := $(BUILD)/unoptimized/libpprofshim.so
$(eval $(call flavour,unoptimized,$(CC) $(CODE) -O0 -g))
$(UNOPTIMIZED): $(call objects,unoptimized,$(SOURCES))
	$(CC) $(LDFLAGS) $(LINKING) $^ $(ARCHIVES) -ldl -lpthread -o $@

.PHONY: test-unmapping test-e2e test-firefox test-kernels test-look-back soak hazards
.PHONY: test-two-builds test-leaks test-healthy test-burst
test-e2e: $(LIBRARY) $(UNOPTIMIZED)
	$(PYTEST) -n $(E2E_JOBS) $(E2E) $(TESTS)

# The test of the policy reads the browser's log, which only Chromium's driver has.
test-firefox: $(LIBRARY) | $(RUNTIMES_HOME)/geckodriver/bin
	GECKODRIVER=$|/geckodriver $(PYTEST) -n 2 tests/e2e/pages -k 'not policy' $(TESTS)

test-two-builds: $(LIBRARY)
	TWO_BUILDS_SEEDS=20 $(PYTEST) -n 2 tests/e2e/pages/test_two_builds.py $(TESTS)

test-kernels: $(LIBRARY)
	$(PYTEST) -n 2 tests/e2e/safety/kernels.py $(TESTS)

test-look-back: $(LIBRARY)
	LOOK_BACK_SECONDS=180 $(PYTEST) -n 2 tests/e2e/report/test_history.py $(TESTS)

test-healthy: $(LIBRARY)
	HEALTHY_SECONDS=600 $(PYTEST) -n 2 tests/e2e/stalls/test_stalls.py -k healthy $(TESTS)

test-burst: $(LIBRARY)
	$(PYTEST) -n 2 -rP tests/e2e/report/burst_at_length.py $(TESTS)

test-leaks: $(LIBRARY)
	$(PYTEST) tests/e2e/report/leaks_at_length.py $(TESTS)

# One of each kind of reader, all at once.
test-unmapping: $(LIBRARY) | $(RUNTIMES:%=$(RUNTIMES_HOME)/%/bin)
	UNMAPPING_SECONDS=$(UNMAPPING_SECONDS) $(PYTEST) -n 6 tests/e2e/safety/test_unmapping.py \
		-k 'handled or debian or system' $(TESTS)

soak: $(LIBRARY)
	SOAK_SECONDS=$(SOAK_SECONDS) $(PYTEST) -n $(SOAK_JOBS) -rP --show-capture=stdout \
		tests/e2e/safety/test_real_programs.py $(TESTS)

hazards: $(LIBRARY) $(UNOPTIMIZED)
	HAZARD_RUNS=$(HAZARD_RUNS) $(PYTEST) -n $(HAZARD_JOBS) -q tests/e2e/safety/test_hazards.py $(TESTS)
