// Address ranges that never overlap, in order. The caller does the locking.
//
// It is a treap, and nothing in it recurses: a hook may be on a small stack.
#pragma once

#include "shim/base/memory/slots.h"

struct range {
    uintptr_t start, end;
    uint64_t serial;          // of the call that mapped it, which all of its pieces keep
    uintptr_t caller;         // who made that call
    struct counters_row *row; // what it is charged to; NULL while it is only reserved
};

// An empty tree, which can hold about a million ranges.
#define RANGE_TREE(observer)                                                                       \
    { {.size = RANGE_TREE_NODE_SIZE, .limit = 1 << SLOTS_ID_BITS}, .observe = (observer) }
enum { RANGE_TREE_NODE_SIZE = 64 };

struct range_tree {
    struct slots nodes; // never freed: those not in the tree wait in `unused`
    // Called as each range is added (1) or removed (-1). When a range is cut, its pieces are added
    // before it is removed, so that its row is held throughout.
    void (*observe)(const struct range *range, int sign);
    struct range_tree_node *root, *unused;
};

// The first range that ends after `address`, or NULL. It is good until the next change.
HOOK_SAFE const struct range *range_tree_next(const struct range_tree *tree, uintptr_t address);

// These give false if memory ran out. Some addresses are then left without a range, and none with a
// wrong one.

// Cuts a range out of every range whose serial is at most `newest`.
HOOK_SAFE bool range_tree_remove(struct range_tree *tree, uintptr_t start, uintptr_t end,
                                 uint64_t newest);

// Adds a range, replacing whatever was there. It merges with any neighbour that has its serial and
// row.
HOOK_SAFE bool range_tree_put(struct range_tree *tree, struct range range);
