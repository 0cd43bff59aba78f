// Every suspended coroutine of the host's, for the goroutine profile and the thread dump.
#pragma once

#include "shim/process/threads/thread.h"
#include "shim/runtimes/coroutine.h"
#include "shim/stack/stacks.h"
#include "shim/support/table.h"

struct all_coroutines_entry {
    struct coroutine coroutine;
    stack_id stack;
    pid_t thread;   // that would resume it, or 0
    uint32_t alike; // how many have this stack and thread, itself among them
};

struct all_coroutines_list {
    struct all_coroutines_entry *entries;
    size_t count, capacity;
};

// With more coroutines than this, or more frames in all, only the groups are kept.
enum { ALL_COROUTINES_MAX_LISTED = 1000, ALL_COROUTINES_MAX_LISTED_FRAMES = 5000 };

struct all_coroutines {
    struct all_coroutines_list each;
    struct all_coroutines_list groups; // of those that are alike, the oldest
    struct table children;             // by id: how many have it as their parent
    size_t total;
    const char *notes[9]; // sentences on what is missing, and then NULL
};

// The stacks are held until the arena is released. NULL if there is no memory. A `deadline` of 0 is
// none.
SERVER_ONLY struct all_coroutines *all_coroutines_take(struct arena *arena, int64_t deadline);

// For a search's `visit`: empties the ring into a stack, which the caller holds.
SERVER_ONLY stack_id all_coroutines_take_stack(struct coroutine_search *search);

// The thread that would resume a coroutine, or NULL. `guess` is tried first, and may be NULL.
SERVER_ONLY const struct thread *all_coroutines_thread_of(const struct coroutine *coroutine,
                                                          const struct thread *guess);
