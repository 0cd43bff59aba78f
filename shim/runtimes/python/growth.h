// Decides which of Python's free lists are off: see free_lists.h.
//
// Without its list an object costs about 10 ns more, which is too much to pay for all of them all
// the time. But a list misleads only about objects that last. So a kind is turned off once it has
// two more samples live, and stays off while their number keeps growing, or while that is cheap.
//
// Call these only inside the interpreter's allocator.
#pragma once

#include "shim/runtimes/python/python.h"

// From the allocator of memory, now and then.
HOOK_SAFE void python_growth_follow_settings(void);

// As a countdown ends.
HOOK_SAFE void python_growth_note_draw(size_t size, const struct runtime_heap_recorder *heap);

HOOK_SAFE void python_growth_note_sample(const void *block, size_t size, double weight);

// For a size whose lists are off: there have been about this many calls for it.
HOOK_SAFE void python_growth_note_calls(size_t size, double calls,
                                        const struct runtime_heap_recorder *heap);
