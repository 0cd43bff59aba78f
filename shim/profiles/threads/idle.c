#include "shim/profiles/threads/idle.h"

#include "shim/process/self.h"
#include "shim/profiles/stalls/loops.h"

// A thread that was made after start-up, and sleeps while it is this young, is taken for a
// request's own.
#define START_UP SECOND
#define YOUTH (10 * SECOND)

// How many events the call asks epoll for, or 0.
static int epoll_events(const struct proc_tasks_call *call) {
    bool is_epoll = call->number == SYS_epoll_pwait;
#ifdef SYS_epoll_wait
    is_epoll |= call->number == SYS_epoll_wait;
#endif
    return is_epoll && call->state == PROC_TASKS_BLOCKED ? (int)call->arguments[2] : 0;
}

static enum idle_guess guess_by_call(const struct proc_tasks_call *call) {
    switch (call->number) {
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
        return (int)call->arguments[0] > 0 ? IDLE_LIKELY : IDLE_MAYBE;
    case SYS_wait4:
        return (int)call->arguments[0] <= 0 ? IDLE_YES : IDLE_LIKELY;
#ifdef SYS_pause
    case SYS_pause:
#endif
    case SYS_accept:
    case SYS_accept4:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
        return IDLE_YES;
    case -1: // a page fault
    case SYS_write:
    case SYS_writev:
    case SYS_pread64:
    case SYS_pwrite64:
    case SYS_sendfile:
    case SYS_connect:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_flock:
    case SYS_fcntl:
        return IDLE_NO;
    default:
        return epoll_events(call) ? IDLE_YES : IDLE_MAYBE;
    }
}

// A program's only thread has no other to keep house for.
static bool sleeps_at_work(const struct thread *thread) {
    return threads_expect(0) == 1 ||
           (thread->began > self.started + START_UP && clock_now() - thread->began < YOUTH);
}

enum idle_guess idle_guess(const struct thread *thread, enum wait_kind kind,
                           const struct proc_tasks_call *call) {
    if (kind == WAIT_NONE || wait_is_for_lock(kind) || kind == WAIT_GIL || kind == WAIT_BARRIER)
        return IDLE_NO;
    // PostgreSQL asks epoll for one event, both at a lock and between queries.
    if (epoll_events(call) == 1)
        return IDLE_MAYBE;
    if (loops_has_loop(thread))
        return loops_is_home(thread) ? IDLE_YES : IDLE_NO;
    if (kind == WAIT_JOIN && thread->id == self.id)
        return IDLE_YES;
    if (kind == WAIT_SLEEP && sleeps_at_work(thread))
        return IDLE_NO;
    return call->state == PROC_TASKS_BLOCKED ? guess_by_call(call)
           : kind == WAIT_POLL               ? IDLE_LIKELY
                                             : IDLE_MAYBE;
}
