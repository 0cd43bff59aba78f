# make test-gate: how often --fail-above is right, over 20 runs of each job.

.PHONY: test-gate
test-gate: $(LIBRARY) $(TOOL)
	$(PYTEST) -n 2 -rP tests/e2e/terminal/gate_at_length.py $(TESTS)
