// A hash index over items that the caller keeps, each known by a nonzero number.
#pragma once

#include "shim/support/allocator.h"

#include <stdint.h>

// Zero is an empty index.
struct index {
    struct index_slot *slots;
    size_t capacity;
    size_t count;
};

// True if item `id` is the one that `context` describes.
typedef bool index_matches(uint32_t id, const void *context);

// The item with this hash that matches, or 0.
uint32_t index_find(const struct index *index, uint64_t hash, index_matches *matches,
                    const void *context);

// Adds an item that is not there yet. False if there is no memory.
bool index_add(struct index *index, struct allocator *allocator, uint64_t hash, uint32_t id);

// Forgets every item, and keeps the memory.
void index_clear(struct index *index);
