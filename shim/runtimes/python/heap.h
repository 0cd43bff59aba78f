// Reports Python's small objects to the heap recorder. They come from the interpreter's own arenas,
// so the hook of malloc never sees them.
//
// We wrap its allocators through its public API, as tracemalloc does. That is done as it maps its
// first arena: by then it has chosen its allocators, and is still starting up on one thread. If it
// is finalized and started again, so is the wrapping.
#pragma once

#include "shim/runtimes/python/python.h"

// Set while this thread samples a block that a free list may pass to another function unseen.
extern THREAD_LOCAL bool python_heap_is_sample_in_doubt;

// The operation that runtime.h describes.
HOOK_SAFE bool python_heap_note_mapping(uintptr_t caller, int flags,
                                        const struct runtime_heap_recorder *heap);

// With plain pymalloc, we move each sampled object out of its pool to a block from malloc. This
// returns the recorder that follows them, or NULL if none are moved.
SERVER_ONLY const struct runtime_heap_recorder *python_heap_holder_of_moved(void);

// These three are for the wrappers of the allocator of objects, and for duty_cycle.h. The
// interpreter must stay loaded meanwhile.
//
// True if the wrappers can be taken out and put back just now.
HOOK_SAFE bool python_heap_can_switch(void);

// Multiplies each sample's weight from now on; 0 takes the wrappers out.
HOOK_SAFE void python_heap_set_weight(double weight);

// Sets a weight of 1. If another tool has replaced the allocators, the wrappers are put into the
// copy that it has saved, and calls. False if that can't be found.
HOOK_SAFE bool python_heap_put_in_everywhere(void);
