// Sorting in place, and searching what is sorted. libc's qsort calls malloc, and the host's heap is
// not ours to use.
#pragma once

#include "shim/support/allocator.h"

#include <stdint.h>

// Negative if `left` goes first, as for qsort.
typedef int sort_compare(const void *left, const void *right, void *context);

// Not stable. It uses `allocator` only to call its `pace`.
void sort(struct allocator *allocator, void *items, size_t count, size_t item_size,
          sort_compare *compare, void *context);

#define SORT_ORDER(left, right) (((left) > (right)) - ((left) < (right)))

// Of `count` items in order of their keys, the index of the first whose key is at least `key`, or
// `count`. It is inline so that `key_at` is too.
static inline size_t sort_first_from(const void *items, size_t count, uint64_t key,
                                     uint64_t (*key_at)(const void *items, size_t index)) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (key_at(items, middle) < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
