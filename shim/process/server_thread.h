// The one thread that we add to a process. It runs the tasks, and so the server.
//
// Some calls work only in a process with one thread, or with threads that are all alike, so it can
// step aside: the thread ends, and a new one takes up the tasks where they were.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// What a host thread can ask the server thread to do.
enum server_job {
    SERVER_JOB_BEGIN,
    SERVER_JOB_FINISH,
    SERVER_JOB_BEFORE_EXEC,
    SERVER_JOB_DUMP_THREADS,
    SERVER_JOB_RECLAIM,
    SERVER_JOBS
};

// At load: names the function that an job runs, as a task, and for server_jobs_finish the one that
// says whether there is any need.
HOOK_SAFE void server_jobs_assign(enum server_job job, void (*function)(void),
                                  bool (*is_needed)(void));

// At load. False if there is no room for a thread.
HOOK_SAFE bool server_thread_start(void);

// Starts a forked child's own server thread, if it has none yet.
HOOK_SAFE void server_thread_resume_in_child(void);

// As the process exits or execs: runs the job if it is needed, and waits a bounded time for it.
SIGNAL_SAFE void server_jobs_finish(enum server_job job);

// True once the job has run to its end. False if there is no server thread, or the deadline came
// first, in which case it still runs.
SIGNAL_SAFE bool server_jobs_ask(enum server_job job, int64_t deadline);

// Has the job run soon, and does not wait. If there is no server thread now, the next one runs it.
SIGNAL_SAFE void server_jobs_post(enum server_job job);

// Returns once the kernel has removed the thread. Calls nest, and each needs a
// server_thread_come_back for the server thread to return. Its sockets are kept open meanwhile only
// if `briefly`.
HOOK_SAFE void server_thread_step_aside(bool briefly);
HOOK_SAFE void server_thread_come_back(void);

// From now on the server thread looks each second for the host's threads, and ends if there is
// none. It is for a thread that dies unseen, as by pthread_exit in a handler that runs before its
// first line.
HOOK_SAFE void server_thread_leave_when_alone(void);

// Ends the server thread for good. It closes its sockets, and calls `last_act` while it still has
// its own descriptor table. If there is no server thread, this thread makes the call.
HOOK_SAFE void server_thread_retire(void (*last_act)(void));

// True if a change of user or group might go differently for the server thread than for this
// thread.
HOOK_SAFE bool server_thread_has_other_privileges(void);

// The id of a second thread of ours that only sleeps, or 0. Some sandboxes make one necessary.
SERVER_ONLY pid_t server_thread_lender(void);

// The CPU time of all its threads so far.
SERVER_ONLY int64_t server_thread_cpu_time(void);

HOOK_SAFE void server_thread_after_fork(void);
