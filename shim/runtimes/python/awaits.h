// An await chain: a suspended coroutine, what that awaits, and so on down to a future.
#pragma once

#include "shim/runtimes/python/types.h"

enum python_progress {
    PYTHON_SUSPENDED, // or not yet started
    PYTHON_RUNNING,
    PYTHON_FINISHED,
    PYTHON_OPAQUE, // it is of a type that we can't look into
};

struct python_chain {
    struct frame_ring *ring;  // gets the frames, outermost first
    uint64_t hash;            // of all that has been read
    uintptr_t first_argument; // of the innermost `async def`, or 0
};

SERVER_ONLY enum python_progress python_awaits_progress(struct python_types *types,
                                                        uintptr_t coroutine);

// Adds a chain's frames. False if some part of it is no longer suspended. The host may be running,
// so the frames are to be believed only if a second reading gives the same hash.
SERVER_ONLY bool python_awaits_follow(struct python_types *types, uintptr_t coroutine,
                                      struct python_chain *chain);
