#include "shim/process/threads/server_jobs.h"

#include "shim/base/futex.h"
#include "shim/base/io/log.h"
#include "shim/base/io/task.h"
#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal_bits.h"
#include "shim/process/signals/stop.h"
#include "shim/process/threads/server_thread.h"

// The longest that we delay an exit or an exec.
#define FINISH_TIMEOUT (5 * SECOND)

struct job {
    void (*function)(void);
    bool (*is_needed)(void);
    _Atomic int asked, done;
};

static struct job jobs[SERVER_JOBS];
static void (*on_exit_call)(void);
static SERVER_STATE bool is_running[SERVER_JOBS];

static void run_job(void *argument) {
    struct job *job = argument;
    int asked = job->asked;
    stop_unlisted_threads();
    job->function();
    is_running[job - jobs] = false;
    job->done = asked;
    futex_wake_all(&job->done);
}

void server_jobs_start_due(void) {
    for (size_t i = 0; i < SERVER_JOBS; i++)
        if (jobs[i].asked != jobs[i].done && !is_running[i] &&
            (i == SERVER_JOB_BEGIN || jobs[SERVER_JOB_BEGIN].done))
            is_running[i] = task_start(run_job, &jobs[i]);
}

void server_jobs_assign(enum server_job job, void (*function)(void), bool (*is_needed)(void)) {
    jobs[job].function = function;
    jobs[job].is_needed = is_needed;
}

// `meanwhile` is called every so often.
static bool ask(enum server_job which, int64_t deadline, void (*meanwhile)(void)) {
    struct job *job = &jobs[which];
    if (!server_thread_is_running() || !job->function || !self_is_ours())
        return false;
    int asked = which == SERVER_JOB_BEGIN ? 1 : ++job->asked;
    if (which != SERVER_JOB_BEGIN)
        server_thread_wake();
    for (int done; (done = job->done) - asked < 0;) {
        int64_t until = meanwhile ? clock_now() + SERVER_THREAD_RECHECK : NEVER;
        if (futex_wait_while(&job->done, done, until < deadline ? until : deadline))
            continue;
        if (!meanwhile || until >= deadline)
            return false;
        meanwhile();
    }
    return true;
}

bool server_jobs_ask(enum server_job which, int64_t deadline) {
    return ask(which, deadline, NULL);
}

void server_jobs_insist(enum server_job which, int64_t deadline) {
    server_thread_return_if_due();
    ask(which, deadline, server_thread_return_if_due);
}

void server_jobs_post(enum server_job which) {
    jobs[which].asked++;
    if (self_is_ours())
        server_thread_wake();
}

void server_jobs_finish(enum server_job which) {
    if (local.in_shim || !self_is_ours())
        return;
    stop_if_ending();
    if (jobs[which].is_needed())
        server_jobs_insist(which, clock_now() + FINISH_TIMEOUT);
    stop_if_ending();
    log_flush();
}

void server_jobs_on_exit(void (*function)(void)) {
    on_exit_call = function;
}

void server_jobs_finish_alone(void) {
    if (!local.in_shim && self_is_ours() && jobs[SERVER_JOB_FINISH].is_needed()) {
        change_real_mask(SIG_BLOCK, UINT64_MAX);
        stop_other_threads(NULL);
    }
    server_jobs_finish(SERVER_JOB_FINISH);
    if (on_exit_call)
        on_exit_call();
}

void server_jobs_after_fork(void) {
    for (size_t i = 0; i < SERVER_JOBS; i++)
        jobs[i].asked = jobs[i].done = 0;
}
