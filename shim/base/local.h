// The thread-local state that several folders share. Keep it small: initial-exec TLS is scarce.
#pragma once

#include "shim/base/context.h"
#include "shim/support/hash.h"

#include <stdbool.h>

// The way to a thread's next heap sample, in one class of sizes: see base/heap_fast_path.h.
enum { LOCAL_HEAP_CLASSES = 32 };
struct local_heap_gap {
    size_t countdown; // bytes to go until an allocation takes the slow path
    int64_t rate;     // the rate that the countdown was drawn for; 0 if it ends in no sample
};

struct local {
    size_t heap_events;    // allocations that were large, or took the slow path
    struct thread *thread; // NULL unless we saw this thread start
    uint64_t random;
    // Of hot locks, since the thread last recorded one: see profiles/waits/contention.h.
    uint32_t untimed_releases;

    // Our own code is calling libc, so hooks only forward. A host's signal handler must never find
    // it set: set it only with signals blocked, or before main.
    bool in_shim;
    bool runs_tasks;           // this is the server thread
    bool uses_early_memory;    // see base/real.h
    uint8_t signal_difference; // see process/signals/signal_mask.c
    bool signal_held;
    bool hides_faults; // see process/signals/fault_mask.h

    // See profiles/memory/heap_count.h. The first is what has been put on the countdowns, or has
    // ended one; the second has passed the hooks of operator new.
    uint64_t heap_bytes, new_bytes;
    struct local_heap_gap heap_gaps[LOCAL_HEAP_CLASSES];
};

extern THREAD_LOCAL struct local local;

// Sends the calling thread's next allocation of each size down the slow path.
SIGNAL_SAFE static inline void local_clear_heap_gaps(void) {
    for (size_t index = 0; index < LOCAL_HEAP_CLASSES; index++) {
        local.heap_bytes -= local.heap_gaps[index].countdown;
        local.heap_gaps[index] = (struct local_heap_gap){0};
    }
}

SIGNAL_SAFE uint64_t local_random(void);

// A random number below `limit`, without a division.
SIGNAL_SAFE static inline uint64_t local_below(uint64_t limit) {
    return (uint64_t)((__uint128_t)local_random() * limit >> 64);
}

// True one time in `odds`.
SIGNAL_SAFE static inline bool local_chance(uint64_t odds) {
    return odds <= 1 || local_below(odds) == 0;
}

// Blocks every signal and sets `in_shim`. Give what it returns to local_leave.
struct local_outside {
    uint64_t mask;
    bool in_shim;
};
SIGNAL_SAFE struct local_outside local_enter(void);
SIGNAL_SAFE void local_leave(struct local_outside outside);
