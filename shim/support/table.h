// A hash table from 64-bit keys to 32-bit values.
#pragma once

#include "shim/support/index.h"

// Start one as `{.allocator = allocator}`.
struct table {
    struct allocator *allocator;
    struct table_entry *entries;
    size_t count, capacity;
    struct index index;
};

// The value of `key`, or NULL. The pointer is good until the next table_put.
uint32_t *table_find(const struct table *table, uint64_t key);

// As table_find, but adds a missing key with the value 0. NULL if there is no memory.
uint32_t *table_put(struct table *table, uint64_t key);

// Forgets every key, and keeps the memory.
void table_clear(struct table *table);

// The keys in the order in which they were added, from 0 to `count` - 1.
uint64_t table_key_at(const struct table *table, size_t index);
