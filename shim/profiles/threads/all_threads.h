// Every host thread at about one moment: the goroutine profile, and the thread dump.
#pragma once

#include "shim/base/memory/arena.h"
#include "shim/profiles/threads/thread_snapshot.h"

struct all_threads_entry {
    struct thread *thread; // may have been reused since
    unsigned generation;
    unsigned serial; // of its latest CPU sample when it was last seen running
    pid_t id, creator;
    stack_id creator_stack;
    bool is_gone, is_answered, is_deadlocked;
    size_t visit;                    // which walk in search of a deadlock reached it, from 1
    struct thread_snapshot snapshot; // with a stack, even if it is running
};

struct all_threads {
    struct all_threads_entry *entries; // by thread id
    size_t count;
};

// The stacks are held until the arena is released.
SERVER_ONLY struct all_threads all_threads_take(struct arena *arena);

// The thread with this id, or NULL.
SERVER_ONLY struct all_threads_entry *all_threads_find(const struct all_threads *all, pid_t id);
