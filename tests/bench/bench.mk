# make bench [ROWS="malloc lock"] [BENCH_FLAGS=--markdown]: see docs/performance.md

BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,workload load unwind floor.so)
BENCH_COMPILE = mkdir -p $(@D) && $(CC) $(LANGUAGE) $(WARNINGS) -O2 -g -pthread

$(BUILD)/bench/%: tests/bench/%.c tests/bench/timing.h
	$(BENCH_COMPILE) $< -o $@

$(BUILD)/bench/floor.so: tests/bench/floor.c
	$(BENCH_COMPILE) -shared -fPIC $< -ldl -o $@

$(BUILD)/bench/unhooked.a: \
		$(call objects,release,$(filter-out shim/shim.c shim/hooks/%,$(SOURCES)))
	@mkdir -p $(@D) && rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/bench/unwind: tests/bench/unwind.c tests/bench/timing.h $(BUILD)/bench/unhooked.a
	$(BENCH_COMPILE) $(filter-out %.h,$^) $(ARCHIVES) -ldl -o $@

.PHONY: bench
bench: $(LIBRARY) $(BENCH_PROGRAMS)
	@/usr/bin/python3 -B tests/bench/bench.py --build $(BUILD) $(BENCH_FLAGS) $(ROWS)
