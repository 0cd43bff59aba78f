// Memory for hooks and the signal handler: taken by any thread without waiting, freed all at once
// or never.
#pragma once

#include "shim/base/memory/pages.h"

// Zero, with a limit, is an empty pool that a forked child inherits.
struct pool {
    size_t limit; // bytes
    enum pages_heritage heritage;
    _Atomic(struct pool_chunk *) newest;
};

// Zeroed and aligned for words. NULL at the limit, or if the kernel has no more.
SIGNAL_SAFE void *pool_take(struct pool *pool, size_t size);

// A copy of `text`, or NULL.
SIGNAL_SAFE char *pool_copy_text(struct pool *pool, const char *text);

// No other thread may be using the pool.
SERVER_ONLY void pool_empty(struct pool *pool);
