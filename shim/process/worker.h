// The one thread that we add to a process. It runs the tasks, and so the server.
//
// Some calls work only in a process with one thread, or with threads that are all alike, so it can
// step aside: the thread ends, and a new one takes up the tasks where they were.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// What a host thread can ask the worker to do.
enum worker_errand {
    WORKER_BEGIN,
    WORKER_FINISH,
    WORKER_BEFORE_EXEC,
    WORKER_DUMP_THREADS,
    WORKER_RECLAIM,
    WORKER_ERRANDS
};

// At load: names the function that an errand runs, as a task, and for worker_finish the one that
// says whether there is any need.
HOOK_SAFE void worker_assign(enum worker_errand errand, void (*function)(void),
                             bool (*is_needed)(void));

// At load. False if there is no room for a thread.
HOOK_SAFE bool worker_start(void);

// Starts a forked child's own worker, if it has none yet.
HOOK_SAFE void worker_resume_in_child(void);

// As the process exits or execs: runs the errand if it is needed, and waits a bounded time for it.
SIGNAL_SAFE void worker_finish(enum worker_errand errand);

// True once the errand has run to its end. False if there is no worker, or the deadline came first,
// in which case it still runs.
SIGNAL_SAFE bool worker_ask(enum worker_errand errand, int64_t deadline);

// Has the errand run soon, and does not wait. If there is no worker now, the next one runs it.
SIGNAL_SAFE void worker_post(enum worker_errand errand);

// Returns once the kernel has removed the thread. Calls nest, and each needs a worker_come_back
// for the worker to return. Its sockets are kept open meanwhile only if `briefly`.
HOOK_SAFE void worker_step_aside(bool briefly);
HOOK_SAFE void worker_come_back(void);

// From now on the worker looks each second for the host's threads, and ends if there is none. It is
// for a thread that dies unseen, as by pthread_exit in a handler that runs before its first line.
HOOK_SAFE void worker_leave_when_alone(void);

// Ends the worker for good. It closes its sockets, and calls `last_act` while it still has its own
// descriptor table. If there is no worker, this thread makes the call.
HOOK_SAFE void worker_retire(void (*last_act)(void));

// True if a change of user or group might go differently for the worker than for this thread.
HOOK_SAFE bool worker_has_other_privileges(void);

// The id of a second thread of ours that only sleeps, or 0. Some sandboxes make one necessary.
SERVER_ONLY pid_t worker_lender(void);

// The CPU time of all its threads so far.
SERVER_ONLY int64_t worker_cpu_time(void);

HOOK_SAFE void worker_after_fork(void);
