# Other versions of Python and node than the distribution's. They come from conda-forge, so without
# micromamba, mamba or conda, `make test` tries only the distribution's.

CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
RUNTIMES_HOME := $(CACHE)/runtimes
ALL_PYTHONS := $(addprefix python,3.9 3.10 3.11 3.12 3.13 3.13t 3.14 3.14t 3.15)
ALL_RUNTIMES := $(ALL_PYTHONS) node18 node22 node24 node26
RUNTIMES ?= $(if $(CONDA),python3.9 python3.14 python3.15 node24)
CONDA_SERVERS := $(patsubst %,$(RUNTIMES_HOME)/%/bin,redis7 redis-server valkey-server mongodb)

$(RUNTIMES_HOME)/python%t/bin: PACKAGES = python-freethreading=$(subst python,,$(*:t=)) numpy
$(RUNTIMES_HOME)/python%/bin: PACKAGES = python=$(subst python,,$*) numpy
$(RUNTIMES_HOME)/node%/bin: PACKAGES = nodejs=$(subst node,,$*)
$(RUNTIMES_HOME)/redis7/bin: PACKAGES = redis-server=7
$(RUNTIMES_HOME)/%/bin:
	$(or $(CONDA),$(error $* needs micromamba or conda)) create -q -y -p $(@D) \
		--override-channels -c conda-forge $(or $(PACKAGES),$*)

# conda-forge has gevent, greenlet and uvloop for these. For 3.14t it has only greenlet.
GEVENT_PYTHONS := $(filter-out %t python3.15,$(ALL_PYTHONS))
$(RUNTIMES_HOME)/%/has-loops: | $(RUNTIMES_HOME)/%/bin
	$(CONDA) install -q -y -p $(@D) --override-channels -c conda-forge --freeze-installed \
		$(if $(filter $*,$(GEVENT_PYTHONS)),gevent uvloop,greenlet)
	touch $@

installed = $(1:%=$(RUNTIMES_HOME)/%/bin) \
	$(patsubst %,$(RUNTIMES_HOME)/%/has-loops,$(filter $(GEVENT_PYTHONS) python3.14t,$1))

EXPRESS := $(RUNTIMES_HOME)/express/node_modules/express
$(EXPRESS):
	npm install --silent --prefix $(RUNTIMES_HOME)/express express@5

test-e2e: | $(call installed,$(RUNTIMES)) $(EXPRESS)

.PHONY: test-runtimes python-layouts
test-runtimes: RUNTIMES = $(ALL_RUNTIMES)
test-runtimes: $(LIBRARY) | $(call installed,$(ALL_RUNTIMES) py-spy) $(EXPRESS)
	SHORT_LIVED_FUNCTIONS=1000000 EVERY_KIND=1 $(PYTEST) -n 2 \
		$(wildcard tests/e2e/runtimes/*.py) $(TESTS)

# conda-forge has no free-threaded 3.15. The two builds have the same headers, but for one macro.
python-layouts: | $(ALL_PYTHONS:%=$(RUNTIMES_HOME)/%/bin)
	scripts/python-layouts $(ALL_PYTHONS:%=$(RUNTIMES_HOME)/%/bin/python3) \
		-DPy_GIL_DISABLED $(RUNTIMES_HOME)/python3.15/bin/python3 >$(BUILD)/layouts.inc
	mv $(BUILD)/layouts.inc shim/runtimes/python/
