// The bytes that this process has allocated, without sampling error. A gate on a short job needs
// it.
//
// The countdowns to the heap's samples have counted every byte already. So a thread's figure is all
// that it has put on them, less what is left there.
//
// It is too high by any request that failed, and lacks the threads that we did not see start. So
// check it against the samples.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct heap_count {
    int64_t bytes;
    int64_t error; // its standard error, which is 0 unless some bytes were weighed
};
SERVER_ONLY struct heap_count heap_count_read(void);

HOOK_SAFE uint64_t heap_count_of_this_thread(void);

// For a runtime whose allocator is counted only part of the time: these bytes, which are in the
// count once, had one chance in `weight`.
HOOK_SAFE void heap_count_weigh(int64_t bytes, double weight);

// Takes off what another thread's countdown had left when it was set to zero.
SERVER_ONLY void heap_count_discard(size_t left);

// Says that a hook of operator new has taken a sample, so that function does not call malloc.
HOOK_SAFE void heap_count_note_own_new(void);
HOOK_SAFE bool heap_count_has_own_new(void);

// For a draw whose allocation an inner hook has counted too: takes off the bytes that it stands
// for.
HOOK_SAFE void heap_count_note_nested(size_t size, double weight);

HOOK_SAFE void heap_count_thread_exiting(void);

// A child counts only its own.
HOOK_SAFE void heap_count_after_fork(void);
