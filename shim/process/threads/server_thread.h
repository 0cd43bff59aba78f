// The one thread that we add to a process. It runs the tasks, and so the server.
//
// Some calls work only in a process with one thread, or with threads that are all alike, so it can
// step aside: the thread ends, and a new one takes up the tasks where they were.
#pragma once

#include "shim/base/clock.h"
#include "shim/process/threads/server_jobs.h"

#include <stdbool.h>
#include <stdint.h>

// The thread may end by itself. Whoever waits for it looks this often whether it has.
#define SERVER_THREAD_RECHECK (10 * MILLISECOND)

// At load. False if the thread could not be started.
HOOK_SAFE bool server_thread_start(void);

// At load: sets a function for each server thread to call as it ends. No task runs from then until
// the next one starts, if any does.
HOOK_SAFE void server_thread_on_leaving(void (*function)(void));

// Starts a forked child's own server thread, if it has none yet.
HOOK_SAFE void server_thread_resume_in_child(void);

// Returns once the kernel has removed the thread. Calls nest, and each needs a
// server_thread_come_back for the server thread to return. Its sockets are kept open meanwhile only
// if `briefly`.
HOOK_SAFE void server_thread_step_aside(bool briefly);
HOOK_SAFE void server_thread_come_back(void);

SIGNAL_SAFE bool server_thread_is_running(void);

// 0 while there is none.
SIGNAL_SAFE pid_t server_thread_id(void);

// Makes it look for jobs now.
SIGNAL_SAFE void server_thread_wake(void);

// Ends the thread, so that the host can start one under a limit on threads. False if there was
// none. The second form is for the server thread itself, which ends when its tasks next yield.
HOOK_SAFE bool server_thread_give_way(void);
HOOK_SAFE void server_thread_leave_for_host(void);

// Starts the thread again, if it gave way some time ago and the limit now allows it, or if it ended
// because it could not follow a change of ids.
CHECKS_ITS_CONTEXT void server_thread_return_if_due(void);

// Ends the server thread for good. It closes its sockets, and calls `last_act` while it still has
// its own descriptor table. If there is no server thread, this thread makes the call.
HOOK_SAFE void server_thread_retire(void (*last_act)(void));

// Around a call that changes the user or groups of every thread. If the first is true, call the
// second, with the system call that libc made, or NULL if that failed. It returns once the server
// thread has repeated the call, or has been replaced.
struct server_thread_call {
    long number, arguments[3];
};
HOOK_SAFE bool server_thread_before_new_ids(void);
HOOK_SAFE void server_thread_after_new_ids(const struct server_thread_call *call);

// The CPU time of this server thread and all earlier ones.
SERVER_ONLY int64_t server_thread_cpu_time(void);

HOOK_SAFE void server_thread_after_fork(void);
