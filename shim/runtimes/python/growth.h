// Decides which of Python's free lists are off: see free_lists.h.
//
// Without its list an object costs about 10 ns more, which is too much to pay for all of them all
// the time. But a list misleads only about objects that last. So a kind is turned off once its live
// bytes grow by two samples, and stays off while they keep growing, or while that is cheap.
//
// Call these only inside the interpreter's allocator.
#pragma once

#include "shim/runtimes/python/python.h"

// From the allocator of memory, now and then.
HOOK_SAFE void python_growth_follow_settings(void);

// As a countdown ends.
HOOK_SAFE void python_growth_note_draw(size_t size, const struct runtime_heap_recorder *heap);

HOOK_SAFE void python_growth_note_sample(const void *block, size_t size);

// At each call for which python_free_lists_are_off. It stands for `weight` calls.
HOOK_SAFE void python_growth_note_call(size_t size, double weight,
                                       const struct runtime_heap_recorder *heap);
