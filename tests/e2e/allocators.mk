# make test-servers: conda-forge's redis, valkey and mongod, each with its allocator linked in.

# The tests link mimalloc 3 into their hosts, and Debian 12 has only version 2.
export MIMALLOC_SOURCE := $(CACHE)/mimalloc-trixie
.PHONY: mimalloc-source
mimalloc-source:
	@scripts/fetch-source mimalloc '$(CACHE)' trixie >/dev/null
test-e2e hazards: | mimalloc-source

.PHONY: test-servers
test-servers: $(LIBRARY) | $(CONDA_SERVERS)
	$(PYTEST) -n 2 -rP --show-capture=stdout tests/e2e/memory/servers_at_length.py $(TESTS)
