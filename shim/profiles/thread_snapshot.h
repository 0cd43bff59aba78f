// What one thread is doing just now, found out without waking or stopping it.
#pragma once

#include "shim/process/proc_tasks.h"
#include "shim/profiles/wait.h"

struct thread_snapshot {
    char name[PROC_TASKS_NAME_SIZE];
    bool is_running; // or ready to; then it has no stack here, and must be asked for a sample
    enum wait_kind kind;
    uintptr_t object; // as in a wait's note, or 0
    int file;         // the one descriptor that it waits on, or -1
    pid_t holder;     // the thread that has the lock, or is being joined; or 0
    bool is_timed;    // it will give up by itself, so it is in no deadlock
    int64_t since;    // on the monotonic clock, or 0
    stack_id stack;   // not held, so it is good only until the server yields
};

// Of a pinned thread.
SERVER_ONLY void thread_snapshot_take(const struct thread *thread,
                                      struct thread_snapshot *snapshot);
