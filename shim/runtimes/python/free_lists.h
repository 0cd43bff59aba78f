// Turns Python's free lists off and on. growth.h decides when.
//
// The interpreter keeps some dead tuples, lists, dicts, floats and so on, and makes the next ones
// in their blocks, without calling its allocator. A sample of such a block would stay charged to
// whoever used it first. While a list is off, each of its objects passes the allocator as it is
// made and as it dies. Every block is drawn once either way, so totals are right in both states.
//
// The allocator is told only a size, so the lists are switched by kind: a kind is all the lists
// whose blocks round up to one number of words. The keys of a small dict are of the dict's kind.
//
// Call these only inside the interpreter's allocator, where the thread has its lists to itself.
#pragma once

#include "shim/runtimes/python/python.h"

enum { PYTHON_KINDS = HEAP_TALLIED_SIZES / sizeof(void *) + 1 };

extern struct python_free_lists {
    _Atomic bool are_off[HEAP_TALLIED_SIZES];
    uint8_t kinds[HEAP_TALLIED_SIZES]; // kind 0 has no lists
    size_t dict_size;                  // 0 if dicts need no note
} python_free_lists __attribute__((visibility("hidden")));

HOOK_SAFE static inline unsigned python_free_lists_kind(size_t size) {
    return size < HEAP_TALLIED_SIZES ? python_free_lists.kinds[size] : 0;
}

// It may also be true of a larger size, which has no kind.
HOOK_SAFE static ALWAYS_INLINE bool python_free_lists_are_off(size_t size) {
    return atomic_load_explicit(&python_free_lists.are_off[size % HEAP_TALLIED_SIZES],
                                memory_order_relaxed);
}

// As the interpreter starts. `padding` is added to each size before the wrappers see it.
HOOK_SAFE void python_free_lists_start(const struct exports *exports, size_t padding);

// Call it now and then from the allocator of memory, and never from that of objects. The first
// calls find the lists. Later ones turn on those of this thread that another has switched. False
// until there are lists to switch.
HOOK_SAFE bool python_free_lists_catch_up(void);

HOOK_SAFE void python_free_lists_switch(unsigned kind, bool is_off);

// Each interpreter or thread may have lists of its own, and a full collection turns some back on.
// This turns off those of the calling thread that should be, and returns true if there were any.
HOOK_SAFE bool python_free_lists_keep_off(void);

// Call it before allocating `dict_size` bytes, if python_free_lists_are_off.
HOOK_SAFE void python_free_lists_note_dict(void);

// False if a block holds something that has no list, such as a string. It may have been freed.
HOOK_SAFE bool python_free_lists_may_take(const void *block, size_t size);

// True if blocks of this size have a list that should be off, and that we can't turn off.
HOOK_SAFE bool python_free_lists_is_stuck_on(size_t size);
