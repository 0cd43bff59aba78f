// The buckets of a hash table that grows without moving anything, so that no thread need wait.
//
// A key may be in one bucket of each level. It is added to the first of those that has a free
// entry, and a level is added when none has. A search reads each of them whole, so removing a key
// needs no tombstone. What a bucket holds is up to its owner, who passes its size to every call.
#pragma once

#include "shim/base/memory/pages.h"

#include <stdatomic.h>

// Each level has four times as many buckets as the last.
enum { LEVEL_HASH_LEVELS = 8, LEVEL_HASH_FIRST_BUCKETS = 64 };

// Zero is an empty table.
struct level_hash {
    _Atomic(void *) levels[LEVEL_HASH_LEVELS + 1]; // up to the first NULL
};

SIGNAL_SAFE static inline size_t level_hash_bucket_count(size_t level) {
    return (size_t)LEVEL_HASH_FIRST_BUCKETS << 2 * level;
}

// The hash's bucket in a level, or NULL after the last level.
SIGNAL_SAFE static inline void *level_hash_bucket(const struct level_hash *table, size_t size,
                                                  size_t level, uint64_t hash) {
    char *buckets = table->levels[level];
    return buckets ? buckets + (hash & (level_hash_bucket_count(level) - 1)) * size : NULL;
}

// The same, but it maps the level if need be. NULL if the table can't grow.
SIGNAL_SAFE static inline void *level_hash_make_bucket(struct level_hash *table, size_t size,
                                                       size_t level, uint64_t hash,
                                                       enum pages_heritage heritage) {
    if (unlikely(!table->levels[level]) && level < LEVEL_HASH_LEVELS)
        pages_map_once(&table->levels[level], level_hash_bucket_count(level) * size, heritage);
    return level_hash_bucket(table, size, level, hash);
}

// For a walk over all levels: the bucket with this number, from 0, or NULL after the last.
SIGNAL_SAFE static inline void *level_hash_nth(const struct level_hash *table, size_t size,
                                               size_t number) {
    size_t level = 0;
    while (level < LEVEL_HASH_LEVELS && number >= level_hash_bucket_count(level))
        number -= level_hash_bucket_count(level++);
    return level_hash_bucket(table, size, level, number);
}
