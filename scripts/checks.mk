# The demo, the whole test suite, checks of the built library, and lint.

.PHONY: demo check test test-build test-exports lint lint-format lint-tidy lint-shell lint-python
.PHONY: lint-javascript lint-deep test-pages

demo: $(LIBRARY)
	@scripts/demo $(if $(filter /%,$<),,./)$<

# The end-to-end tests measure time, so they get the machine to themselves.
test: test-build test-unit test-pages test-fuzz
	@$(MAKE) --no-print-directory test-e2e

# Within a minute, for use while editing.
check: test-build test-unit
	@$(MAKE) --no-print-directory test-e2e E2E=tests/e2e/test_smoke.py RUNTIMES=

test-pages:
	node --test tests/pages/*.test.js

GRAPHED := $(filter shim/%.c,$(SOURCES))
$(eval $(call flavour,graph,gcc -O0 -fcallgraph-info))

# check-handler gets no hooks, so that a call to malloc shows as one.
test-build: test-exports $(call objects,graph,$(GRAPHED))
	@echo scripts/check_contexts.py
	@/usr/bin/python3 scripts/check_contexts.py $(GRAPHED:%=$(BUILD)/graph/%.ci)
	scripts/check-includes
	@echo scripts/check-runtimes
	@scripts/check-runtimes $(call objects,release,$(SOURCES))
	@echo scripts/check-imports
	@scripts/check-imports $(LIBRARY) $(call objects,release,$(filter-out shim/hooks/%,$(SOURCES)))
	@echo scripts/check-handler
	@scripts/check-handler $(call objects,release,$(filter-out shim/shim.c shim/hooks/%,$(SOURCES)))

test-exports: $(LIBRARY)
	scripts/check-library $<
	scripts/check-libunwind $(LIBUNWIND)

found = $(sort $(shell find $(1) -type f $(2)))
C_FILES = $(call found,shim encoder scripts tests,-name '*.c')
PYTHON_TOOLS = $(call found,scripts docs,-name '*.py')

lint: lint-format lint-shell lint-python lint-javascript lint-tidy

lint-format:
	@echo clang-format
	@clang-format --dry-run --Werror $(C_FILES) \
		$(call found,shim encoder tests,\( -name '*.h' -o -name '*.cc' -o -name '*.cpp' \))

# How many states of one function the static analyzer explores. Its own default takes six minutes.
TIDY_NODES := 20000
lint-deep: TIDY_NODES := 225000
lint-deep: lint-tidy

lint-tidy: $(GENERATED) $(LIBUNWIND)
	@echo clang-tidy
	@printf '%s\n' $(C_FILES) | xargs -P "$$(nproc)" -I {} \
		clang-tidy --quiet {} -- $(LANGUAGE) $(CPPFLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES) \
		$(addprefix -isystem ,$(wildcard /usr/include/python3*))

lint-shell:
	grep -rlIE '^#!.*[/ ](ba)?sh$$|^# shellcheck shell=' .ci scripts tests docs | xargs shellcheck -x

lint-python:
	flake8 scripts tests docs
	$(if $(PYTHON_TOOLS),mypy --strict --cache-dir=$(BUILD)/mypy $(PYTHON_TOOLS))

# Debian's ESLint is too old to read these scripts.
ESLINT := $(CACHE)/eslint/node_modules
$(ESLINT)/.bin/eslint:
	npm install --silent --prefix $(dir $(ESLINT)) eslint@9 @eslint/js@9 globals@15

lint-javascript: | $(ESLINT)/.bin/eslint
	NODE_PATH=$(ESLINT) $| -c scripts/eslint.config.js shim/server/pages scripts tests/pages
