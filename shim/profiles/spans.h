// Address ranges that never overlap, in order. The owner keeps other threads out.
//
// It is a treap, and nothing in it recurses: a hook may be on a small stack.
#pragma once

#include "shim/base/pool.h"

#include <stdbool.h>

struct span {
    uintptr_t start, end;
    uint64_t serial;          // of the call that mapped it, which all of its pieces keep
    uintptr_t caller;         // who made that call
    struct counters_row *row; // what it is charged to; NULL while it is only reserved
};

// Zero, with a limit on the pool and an observer, is an empty tree.
struct spans {
    struct pool pool;
    // Told of each span as it comes (1) and goes (-1). One that is cut goes after its pieces have
    // come, so that its row is never left without a span.
    void (*observe)(const struct span *span, int sign);
    struct spans_node *root, *unused;
};

// The first span that ends after `address`, or NULL. It is good until the next change.
HOOK_SAFE const struct span *spans_next(const struct spans *spans, uintptr_t address);

// These give false if memory ran out. Some addresses are then left without a span, and none with a
// wrong one.

// Cuts a range out of every span whose serial is at most `newest`.
HOOK_SAFE bool spans_remove(struct spans *spans, uintptr_t start, uintptr_t end, uint64_t newest);

// Adds a span in place of whatever was there. It joins any neighbour with its serial and its row.
HOOK_SAFE bool spans_put(struct spans *spans, struct span span);
