// The tests that an allocator's hook makes inline, on every call. They belong to heap.h and live.h
// in profiles/memory/, and are here so that a runtime can make them for its own allocator too.
// arch/x86_64_stub.c has two of them in machine code.
#pragma once

#include "shim/base/local.h"

#include <stdatomic.h>

// Blocks up to this size share a countdown. Larger ones have one for each power of two, so that a
// storm of one size, which has its gaps widened, does not hide the other sizes.
enum { HEAP_SMALL_BITS = 10, HEAP_SMALL = 1 << HEAP_SMALL_BITS };

// The live samples are counted for each size under this.
enum { HEAP_TALLIED_SIZES = 256 };

HOOK_SAFE static ALWAYS_INLINE size_t heap_class_of(size_t size) {
    return size <= HEAP_SMALL
               ? 0
               : (size_t)(64 - __builtin_clzll(size) - HEAP_SMALL_BITS) % LOCAL_HEAP_CLASSES;
}

HOOK_SAFE static ALWAYS_INLINE bool heap_counts_down(size_t index, size_t size) {
    if (likely(!__builtin_sub_overflow(local.heap_gaps[index].countdown, size,
                                       &local.heap_gaps[index].countdown)))
        return true;
    // Stops the compiler from keeping the old value, so that the subtraction above is one
    // instruction.
    __asm__ volatile("" : : : "memory");
    local.heap_gaps[index].countdown += size;
    return false;
}

// Counts the allocation, and gives true if it is not to be sampled. Otherwise give it to heap_draw.
HOOK_SAFE static ALWAYS_INLINE bool heap_passes(size_t size) {
    if (likely(size <= HEAP_SMALL))
        return heap_counts_down(0, size);
    local.heap_events++;
    return heap_counts_down(heap_class_of(size), size);
}

struct heap_draw {
    double weight; // how many allocations this one stands for; 0 if it was not drawn
    // One of these two changes whenever a hook counts an allocation.
    size_t events, small_countdown;
};

// After the allocation: true if it was drawn, and no inner hook has counted it. `address` is NULL
// if it failed. A countdown of 0 is the server's doing: see heap_apply_rate.
HOOK_SAFE static inline bool heap_is_sample(struct heap_draw draw, const void *address) {
    size_t countdown = local.heap_gaps[0].countdown;
    return draw.weight > 0 && draw.events == local.heap_events &&
           (draw.small_countdown == countdown || countdown == 0) && address;
}

// A counting filter: how many records there are with each hash of the address. A counter that
// reaches its maximum stays there. As the heap grows, the server replaces the filter with a larger
// one, so that few frees have to search the table.
struct live_filter {
    uintptr_t mask;
    _Atomic uint8_t counters[];
};

extern struct live_filter *live_filter __attribute__((visibility("hidden")));

// Just over one counter for each 16 bytes: neighbouring blocks share a cache line of the filter,
// and the excess spreads out blocks that are all aligned alike.
enum { LIVE_FILTER_FACTOR = 4139, LIVE_FILTER_SHIFT = 16 };

HOOK_SAFE static ALWAYS_INLINE size_t live_filter_index(uintptr_t address, uintptr_t mask) {
    return address * LIVE_FILTER_FACTOR >> LIVE_FILTER_SHIFT & mask;
}

// True if `address` may be in the table. Never false for one that is. The reads are plain ones, so
// that they fold into the comparison: whoever hands over a block has ordered them after the add.
HOOK_SAFE __attribute__((no_sanitize("thread"))) static inline bool
live_may_hold(const void *address) {
    struct live_filter *filter = live_filter;
    return ((const uint8_t *)
                filter->counters)[live_filter_index((uintptr_t)address, filter->mask)] != 0;
}
