// What one thread is doing just now, found out without waking or stopping it.
#pragma once

#include "shim/profiles/threads/idle.h"

struct thread_snapshot {
    char name[64];
    frame runtime_name; // what `name` was copied from, or 0 if it is the kernel's
    bool is_running;    // or ready to; then it has no stack here, and must be asked for a sample
    enum wait_kind kind;
    enum idle_guess idle;
    uintptr_t object; // as in a wait's note, or 0
    int file;         // the one descriptor that it waits on, or -1
    pid_t holder;     // the thread that has the lock, or is being joined; or 0
    bool is_timed;    // it will give up by itself, so it is in no deadlock
    int64_t since;    // on the monotonic clock, or 0
    // The call, if its hook jumped and left no note. `since` may then be a second late.
    const struct thread_io *fast_io;
    stack_id stack; // not held, so it is good only until the server yields
};

// Gives the snapshot the thread's name in its language's runtime, if that is known by now.
SERVER_ONLY void thread_snapshot_rename(const struct thread *thread,
                                        struct thread_snapshot *snapshot);

// The thread must be pinned.
SERVER_ONLY void thread_snapshot_take(struct thread *thread, struct thread_snapshot *snapshot);

// If the pinned thread is still blocked in this wait, the stack that it would record for it, which
// the caller holds. Otherwise 0.
SERVER_ONLY stack_id thread_snapshot_waiter(struct thread *thread, const struct thread_wait *wait);

// As a snapshot's `holder`. A lock's may be a thread of another process.
SERVER_ONLY pid_t thread_snapshot_holder(enum wait_kind kind, uintptr_t object);

// If the pinned thread is blocked in a call whose hook jumped, lets later snapshots show that call
// even if /proc no longer answers.
SERVER_ONLY void thread_snapshot_remember_io(struct thread *thread);
