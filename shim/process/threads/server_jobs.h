// The jobs that host threads can ask of the server thread. Each runs as a task.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

// What a host thread can ask the server thread to do.
enum server_job {
    SERVER_JOB_BEGIN,
    SERVER_JOB_FINISH,
    SERVER_JOB_BEFORE_EXEC,
    SERVER_JOB_DUMP_THREADS,
    SERVER_JOB_DEATH,
    SERVER_JOB_RECLAIM,
    SERVER_JOB_GIVE_WAY,
    SERVER_JOB_LOCK_MEMORY,
    SERVER_JOB_UNWIND_TABLES,
    SERVER_JOB_RUNTIMES,
    SERVER_JOB_DUTY_CYCLE,
    SERVER_JOB_BEFORE_CHROOT,
    SERVER_JOB_PERF,
    SERVER_JOB_NARROW_GAPS,
    SERVER_JOB_WATCH_IO,
    SERVER_JOB_REMEMBER_IO,
    SERVER_JOB_WATCH_LOOPS,
    SERVER_JOBS
};

// At load: sets the function that a job runs. `is_needed` is only for server_jobs_finish.
HOOK_SAFE void server_jobs_assign(enum server_job job, void (*function)(void),
                                  bool (*is_needed)(void));

// As the process exits or execs: runs the job if it is needed, and waits a bounded time for it.
SIGNAL_SAFE void server_jobs_finish(enum server_job job);

// The same for _exit, after which none of the host's threads or handlers may run.
SIGNAL_SAFE void server_jobs_finish_alone(void);

// At load: sets a function for _exit to call last, whether or not we are active.
HOOK_SAFE void server_jobs_on_exit(void (*function)(void));

// True once the job has run to its end. False if there is no server thread, or the deadline came
// first, in which case it still runs.
SIGNAL_SAFE bool server_jobs_ask(enum server_job job, int64_t deadline);

// The same for a process's last job. It replaces a server thread that has ended by itself.
SIGNAL_SAFE void server_jobs_insist(enum server_job job, int64_t deadline);

// Has the job run soon, and does not wait. If there is no server thread now, the next one runs it.
SIGNAL_SAFE void server_jobs_post(enum server_job job);

// Starts a task for each job that has been asked for and is not running.
SERVER_ONLY void server_jobs_start_due(void);

HOOK_SAFE void server_jobs_after_fork(void);
