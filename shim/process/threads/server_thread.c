#include "shim/process/threads/server_thread.h"

#include "shim/base/io/fd_handoff.h"
#include "shim/base/io/log.h"
#include "shim/base/io/task.h"
#include "shim/base/local.h"
#include "shim/base/memory/quota.h"
#include "shim/base/mutex.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal_bits.h"
#include "shim/process/threads/doorbell.h"
#include "shim/process/threads/proc_tasks.h"
#include "shim/process/threads/server_clone.h"
#include "shim/process/threads/server_ids.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>

// After giving way under a limit on threads, we stay away this long, so as not to take each thread
// that the host frees.
#define RETURN_DELAY (10 * SECOND)

// In case the kernel refuses to queue the doorbell's signal, we never sleep for long.
#define LONGEST_SLEEP SECOND

// How long we may take to notice a change of ids that passes no hook, when nothing else wakes us.
#define LONGEST_PRIVILEGED_SLEEP (SECOND / 4)

static SERVER_STATE int64_t earlier_cpu_time;
static void (*on_leaving)(void);

static bool parent_shared_table;
static SERVER_STATE bool stays_in_host_table;

// The steps of a change of ids that passes a hook.
enum { CHANGE_NONE, CHANGE_ON_HOST, CHANGE_TO_REPEAT, CHANGE_FAILED };

// Host threads change these under `lock`, with signals blocked. The server thread never takes it.
static struct mutex lock;
static struct {
    bool is_wanted;
    int absences; // calls of step_aside that no come_back has yet matched
    bool has_thread;
    bool has_copied_table;
    _Atomic int id; // 0 until the thread has its own descriptor table
    _Atomic bool must_leave;
    _Atomic bool has_rung;      // since the thread last looked for jobs
    _Atomic int64_t returns_at; // 0 unless it has left by itself, or could not be started
    bool keeps_sockets;
    _Atomic(void (*)(void)) last_act;
    _Atomic int change;
    struct server_thread_call call; // for CHANGE_TO_REPEAT
} server;

// We miss the end of a thread that makes the system call itself, or whose handler calls
// pthread_exit before its first line. The kernel gives a process the status of its last thread.
static void exit_if_alone(void) {
    static SERVER_STATE int64_t next_look;
    if (clock_coarse() < next_look)
        return;
    int status = next_look ? proc_tasks_final_status() : -1;
    if (status >= 0)
        KERNEL(exit, status);
    next_look = clock_coarse() + LONGEST_SLEEP / 2;
}

static void plan_return(int64_t delay) {
    server.returns_at = clock_coarse() + delay;
    self.has_slow_waits = true;
}

// A seccomp filter lets this call through, since the host has just made it.
static void repeat_change(void) {
    if (server.change != CHANGE_TO_REPEAT)
        return;
    const long *arguments = server.call.arguments;
    long error =
        arch_syscall(server.call.number, arguments[0], arguments[1], arguments[2], 0, 0, 0);
    server.change = error ? CHANGE_FAILED : CHANGE_NONE;
    futex_wake_all(&server.change);
}

// False if this thread has to end. The host's next wait then starts one that inherits its ids.
static bool keep_up_with_ids(bool has_work) {
    repeat_change();
    // A hook may begin a change while we compare.
    if (server.change || !server_ids_differ(has_work) || server.change || server_ids_follow())
        return true;
    plan_return(0);
    server.must_leave = true;
    return false;
}

static void work(void) {
    for (server.has_rung = false; !server.must_leave; server.has_rung = false) {
        repeat_change();
        server_jobs_start_due();
        quota_watch_host();
        int64_t sleep = server_ids_may_change() ? LONGEST_PRIVILEGED_SLEEP : LONGEST_SLEEP;
        doorbell_await_events(clock_now() + sleep);
        bool has_work = task_any_is_ready();
        if (keep_up_with_ids(has_work) && has_work)
            task_run_ready();
        exit_if_alone();
    }
    doorbell_close();
    if (on_leaving)
        on_leaving();
}

static void serve(void) {
    KERNEL(prctl, PR_SET_NAME, "pprofshim");
    descriptor_note_copied_table(server.has_copied_table);
    fd_handoff_take();
    parent_shared_table = stays_in_host_table = descriptor_table_is_shared();
    server.id = (int)KERNEL(gettid);
    futex_wake_all(&server.id);
    work();
    fd_handoff_put(server.keeps_sockets);
    if (server.last_act)
        atomic_exchange(&server.last_act, NULL)();
    earlier_cpu_time = server_thread_cpu_time();
}

pid_t server_thread_id(void) {
    return server.id;
}

// Each signal is queued, and counts against the user's limit on pending signals. So we send no
// second one until the thread has looked for jobs.
void server_thread_wake(void) {
    if (server.id && !atomic_exchange(&server.has_rung, true))
        KERNEL(tgkill, self.id, server.id, DOORBELL_SIGNAL);
}

// Sharing the host's descriptor table is never quite safe, since each descriptor that we open takes
// the lowest free number for a moment. So where a sandbox would not let the thread leave that
// table, it starts with a copy, which it must empty before the host closes a pipe. Once our sockets
// are in the host's table, they stay there.
static bool create_thread(void) {
    server.id = 0;
    server.must_leave = server.keeps_sockets = false;
    server.returns_at = 0;
    server_ids_model_on_caller();
    server.has_copied_table = !stays_in_host_table && !descriptor_may_leave_host_table();
    if (server.has_copied_table && server_clone_start(serve, true)) {
        futex_wait_while(&server.id, 0, clock_now() + LONGEST_SLEEP);
        return server.has_thread = true;
    }
    server.has_copied_table = false;
    server.has_thread = server_clone_start(serve, false);
    if (!server.has_thread)
        plan_return(RETURN_DELAY);
    return server.has_thread;
}

static void await_start(void) {
    while (!server.id && server_clone_is_alive())
        futex_wait_while(&server.id, 0, clock_now() + SERVER_THREAD_RECHECK);
}

static void end_thread(bool briefly) {
    await_start();
    if (briefly)
        fd_handoff_open();
    server.keeps_sockets = briefly;
    server.must_leave = true;
    server_thread_wake();
    server_clone_join(server.id);
    server.has_thread = false;
    server.id = 0;
}

static void bring_back(void) {
    if (create_thread())
        await_start();
    else
        log_info("no longer serving: this process may not start a thread now");
    fd_handoff_close();
}

struct hold {
    struct local_outside outside;
    uint64_t mask; // local_leave restores none at load, where in_shim is already set
    int host_errno;
};

// Whoever holds the lock may be in setuid, which waits for every thread to take a signal of libc's.
// sigfillset omits that one, so it stays unblocked. A new server thread inherits this mask.
static struct hold take_lock(void) {
    struct hold hold = {.host_errno = errno, .outside = local_enter()};
    sigset_t all;
    sigfillset(&all);
    hold.mask = change_real_mask(SIG_SETMASK, bits_of(&all) | bit_of(DOORBELL_SIGNAL));
    mutex_lock(&lock, NEVER);
    return hold;
}

static void end_hold(struct hold hold) {
    change_real_mask(SIG_SETMASK, hold.mask);
    local_leave(hold.outside);
    errno = hold.host_errno;
}

static void release_lock(struct hold hold) {
    mutex_unlock(&lock);
    end_hold(hold);
}

bool server_thread_start(void) {
    struct hold hold = take_lock();
    server.is_wanted = true;
    if (!server.has_thread)
        server_jobs_post(SERVER_JOB_BEGIN);
    bool started = server.has_thread || create_thread();
    release_lock(hold);
    return started;
}

void server_thread_on_leaving(void (*function)(void)) {
    on_leaving = function;
}

void server_thread_resume_in_child(void) {
    if (server.is_wanted || !self_is_ours() || !server_thread_start())
        return;
    // If we share the host's descriptor table, our first sockets must not race with the child's
    // dup2.
    if (parent_shared_table)
        server_jobs_ask(SERVER_JOB_BEGIN, clock_now() + LONGEST_SLEEP);
}

void server_thread_step_aside(bool briefly) {
    if (local.in_shim || !self_is_ours())
        return;
    struct hold hold = take_lock();
    server.absences++;
    if (server.has_thread)
        end_thread(briefly);
    release_lock(hold);
}

void server_thread_come_back(void) {
    if (local.in_shim || !self_is_ours())
        return;
    struct hold hold = take_lock();
    if (server.absences > 0 && --server.absences == 0 && server.is_wanted)
        bring_back();
    release_lock(hold);
}

bool server_thread_is_running(void) {
    return server.has_thread && !server.returns_at;
}

void server_thread_leave_for_host(void) {
    log_info("pausing: this process, or its group, has reached its limit on threads");
    plan_return(RETURN_DELAY);
    server.must_leave = true;
}

bool server_thread_give_way(void) {
    struct hold hold = take_lock();
    bool had_thread = server.has_thread;
    if (had_thread) {
        server_thread_leave_for_host();
        end_thread(false);
    }
    release_lock(hold);
    return had_thread;
}

void server_thread_return_if_due(void) {
    int64_t due = server.returns_at;
    if (likely(!due) || clock_coarse() < due ||
        !atomic_compare_exchange_strong(&server.returns_at, &due, due + RETURN_DELAY))
        return;
    server_thread_step_aside(false);
    server_thread_come_back();
}

// The lock is released before the thread ends, because `last_act` waits for every host thread to
// leave our code, and one may be waiting for the lock. Whoever takes it next finds no thread, and
// too many absences to start one.
void server_thread_retire(void (*last_act)(void)) {
    struct hold hold = take_lock();
    bool had_thread = server.has_thread;
    server.has_thread = false;
    server.absences = INT_MAX / 2;
    server.last_act = last_act;
    fd_handoff_close();
    mutex_unlock(&lock);
    if (had_thread)
        end_thread(false);
    // There was no thread, or it was already leaving and missed `last_act`.
    if (atomic_exchange(&server.last_act, NULL))
        last_act();
    end_hold(hold);
}

static struct hold hold_for_change;

bool server_thread_before_new_ids(void) {
    if (local.in_shim || !self_is_ours())
        return false;
    hold_for_change = take_lock();
    server.change = CHANGE_ON_HOST;
    return true;
}

// The call may go differently for the server thread, as after PR_SET_KEEPCAPS on this one.
static bool has_repeated(const struct server_thread_call *call) {
    server.call = *call;
    server.change = CHANGE_TO_REPEAT;
    server_thread_wake();
    while (server.change == CHANGE_TO_REPEAT && !server.must_leave && server_clone_is_alive())
        futex_wait_while(&server.change, CHANGE_TO_REPEAT, clock_now() + SERVER_THREAD_RECHECK);
    return server.change == CHANGE_NONE && server_ids_have_same_capabilities(server.id);
}

void server_thread_after_new_ids(const struct server_thread_call *call) {
    hold_for_change.host_errno = errno;
    if (call)
        server_ids_model_on_caller();
    if (call && server.has_thread && !has_repeated(call)) {
        bool had_left = server.returns_at || !server_clone_is_alive();
        end_thread(!had_left);
        server.change = CHANGE_NONE;
        if (!had_left)
            bring_back();
    }
    server.change = CHANGE_NONE;
    release_lock(hold_for_change);
}

int64_t server_thread_cpu_time(void) {
    return earlier_cpu_time + clock_cpu(CLOCK_THREAD_CPUTIME_ID);
}

void server_thread_after_fork(void) {
    fd_handoff_close();
    mutex_reset(&lock);
    memset(&server, 0, sizeof server);
    server_clone_after_fork();
    server_jobs_after_fork();
}
