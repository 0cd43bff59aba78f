// Sorting in place. libc's qsort calls malloc, and the host's heap is not ours to use.
#pragma once

#include "encoder/support/allocator.h"

// Negative if `left` goes first, as for qsort.
typedef int sort_compare(const void *left, const void *right, void *context);

// Not stable. Takes no memory from `allocator`, and paces through it.
void sort(struct allocator *allocator, void *items, size_t count, size_t item_size,
          sort_compare *compare, void *context);

#define SORT_ORDER(left, right) (((left) > (right)) - ((left) < (right)))
