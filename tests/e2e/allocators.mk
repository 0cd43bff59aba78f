# make test-servers: conda-forge's redis, valkey and mongod, each with its allocator linked in.

# The tests link mimalloc 3 into their hosts, and Debian 12 has only version 2.
export MIMALLOC_SOURCE := $(CACHE)/mimalloc-trixie
$(MIMALLOC_SOURCE):
	scripts/fetch-source mimalloc '$(CACHE)' trixie >/dev/null
test-e2e hazards test-dist test-dist-aarch64 test-dist-musl: | $(MIMALLOC_SOURCE)

$(RUNTIMES_HOME)/redis7/bin: PACKAGES = redis-server=7
CONDA_SERVERS := $(patsubst %,$(RUNTIMES_HOME)/%/bin,redis7 redis-server valkey-server mongodb)

.PHONY: test-servers
test-servers: $(LIBRARY) | $(CONDA_SERVERS)
	$(PYTEST) -n 2 -rP --show-capture=stdout tests/e2e/memory/servers_at_length.py $(TESTS)
