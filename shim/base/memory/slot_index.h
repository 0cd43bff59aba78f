// Finds slots by a hash of their contents.
//
// Any thread adds and looks up, even in a signal handler, and nobody waits. Only the server thread
// removes. When the index is full, or has no memory, a key may get a second slot.
#pragma once

#include "shim/base/memory/level_hash.h"
#include "shim/base/memory/slots.h"

// Zero is an empty index.
struct slot_index {
    struct level_hash buckets;
    _Atomic uint32_t counts[LEVEL_HASH_LEVELS]; // of entries
};

struct slot_index_query {
    uint32_t hash;
    bool (*matches)(const void *record, const void *key);
    const void *key;
};

// The id of a slot that matches, or 0. The caller now holds it.
SIGNAL_SAFE uint32_t slot_index_find(const struct slot_index *index, const struct slots *slots,
                                     const struct slot_index_query *query);

// Adds a slot that matches the query, and that the caller holds. If another thread has just added
// the same key, the first of the two wins. Returns the winner, which the caller then holds instead.
SIGNAL_SAFE uint32_t slot_index_add(struct slot_index *index, const struct slots *slots,
                                    const struct slot_index_query *query, uint32_t id);

SERVER_ONLY void slot_index_remove(struct slot_index *index, uint32_t hash, uint32_t id);

// Unmaps the index. No other thread may be using it.
SERVER_ONLY void slot_index_destroy(struct slot_index *index);
