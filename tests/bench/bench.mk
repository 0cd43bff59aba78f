# make bench [ROWS="malloc lock"] [BENCH_FLAGS=--markdown]: see docs/performance.md

BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,workload workload-jemalloc worst load tree unwind \
	floor.so large large-jemalloc)
BENCH_COMPILE = mkdir -p $(@D) && $(CC) $(LANGUAGE) $(WARNINGS) -O2 -g -pthread

$(BUILD)/bench/%: tests/bench/%.c tests/bench/timing.h
	$(BENCH_COMPILE) $< -o $@

$(BUILD)/bench/workload-jemalloc: tests/bench/workload.c tests/bench/timing.h
	$(BENCH_COMPILE) $< -l:libjemalloc_pic.a -lm -o $@

# A program that ends at once, with as many symbols as a large server in C++ has.
$(BUILD)/bench/large.o:
	mkdir -p $(@D) && seq -f _ZN4shop9warehouse13Shelves%06g5countERKSt6vectorIiSaIiEE 300000 | \
		sed 's/.*/.type &, @function; &: ret; .size &, 1/' | \
		$(CC) -c -Wa,--noexecstack -xassembler - -o $@
$(BUILD)/bench/large-jemalloc: ALLOCATOR = -Wl,-u,mallocx -l:libjemalloc_pic.a -lm
$(BUILD)/bench/large $(BUILD)/bench/large-jemalloc: $(BUILD)/bench/large.o
	echo 'int main(void) { return 0; }' | $(CC) $< -xc - -pthread $(ALLOCATOR) -o $@

$(BUILD)/bench/floor.so: tests/bench/floor.c
	$(BENCH_COMPILE) -shared -fPIC $< -ldl -o $@

$(BUILD)/bench/unhooked.a: \
		$(call objects,release,$(filter-out shim/shim.c shim/hooks/%,$(SOURCES)))
	@mkdir -p $(@D) && rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/bench/unwind: tests/bench/unwind.c tests/bench/timing.h $(BUILD)/bench/unhooked.a
	$(BENCH_COMPILE) $(filter-out %.h,$^) $(ARCHIVES) -ldl -o $@

# It runs in the distribution's Python.
$(RUNTIMES_HOME)/memray/bin: PACKAGES = memray \
	python=$(shell /usr/bin/python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')

.PHONY: bench
bench: $(LIBRARY) $(TOOL) $(BENCH_PROGRAMS) \
		| $(if $(CONDA),$(patsubst %,$(RUNTIMES_HOME)/%/bin,py-spy memray python3.14t) \
		$(CONDA_SERVERS))
	@RUNTIMES_HOME=$(RUNTIMES_HOME) /usr/bin/python3 -B tests/bench/bench.py --build $(BUILD) $(BENCH_FLAGS) $(ROWS)

.PHONY: bench-instructions
bench-instructions: $(LIBRARY) $(BENCH_PROGRAMS)
	@/usr/bin/python3 -B tests/bench/instructions.py --build $(BUILD) $(ROWS)
