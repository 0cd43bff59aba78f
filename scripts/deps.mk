# `make deps GOAL...` must install first and read the makefiles afterwards, since they ask the
# compiler questions. So it is done by remaking an included file, after which make starts over.

CACHE := $(or $(XDG_CACHE_HOME),$(if $(HOME),$(HOME)/.cache,$(abspath $(BUILD))))/pprofshim
export PATH := $(CACHE)/bin:$(PATH)
# A login shell may name a public server here, which gdb, valgrind and llvm-symbolizer would ask.
unexport DEBUGINFOD_URLS

.PHONY: deps always
deps:
	@:

DRY_RUN := $(findstring n,$(firstword -$(MAKEFLAGS)))
ifeq ($(filter deps,$(MAKECMDGOALS))$(MAKE_RESTARTS)$(DRY_RUN),deps)
include $(BUILD)/deps.mk
$(BUILD)/deps.mk: always
	@scripts/deps '$(CACHE)' $(filter-out deps,$(MAKECMDGOALS))
	@mkdir -p $(@D) && touch $@
endif
