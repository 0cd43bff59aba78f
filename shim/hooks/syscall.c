// libc's syscall, through which Rust and libstdc++ wait, and programs reach what libc does not
// wrap.
#include "shim/base/futex.h"
#include "shim/base/local.h"
#include "shim/base/probe.h"
#include "shim/hooks/hook.h"
#include "shim/hooks/privilege.h"
#include "shim/process/fatal_signals.h"
#include "shim/process/server_thread.h"
#include "shim/process/signal.h"
#include "shim/profiles/contention.h"
#include "shim/profiles/lifecycle.h"
#include "shim/profiles/perf.h"
#include "shim/sandbox/sandbox.h"

#include <unistd.h>

enum { SECCOMP_SET_STRICT, SECCOMP_SET_FILTER };

// Newer than some of the headers that we build with, and the same on every processor.
enum { LANDLOCK_RESTRICT_SELF = 446 };

#define PARAMETERS long number, long a, long b, long c, long d, long e, long f
#define ARGUMENTS number, a, b, c, d, e, f

// It is defined with all six arguments, which on both processors are passed as a variadic call's
// are. That lets it end in a jump, as a child on a new stack needs.
long hooked_syscall(PARAMETERS) __asm__("syscall") EXPORT;
REAL_FUNCTION(syscall, REAL_LIBC, NULL);
#define NEXT ((long (*)(long, long, long, long, long, long, long))real_get(&real_syscall))

// Rust's Mutex, like most locks made of one futex, is 2 while it has waiters. Whoever wakes one of
// them has just released it.
enum { CONTENDED = 2 };

// A condition's counter passes 2 as well, and is then 3 at the wake. The kernel does the comparing,
// since a lock may be freed as soon as it is released.
static bool is_condition(long word, long operation) {
    return KERNEL(futex, word, FUTEX_OPERATION_CMP_REQUEUE | (operation & FUTEX_OPERATION_PRIVATE),
                  0, 0, word, CONTENDED + 1) == 0;
}

static long wake(PARAMETERS) {
    int64_t delay = wait_hand_over((const void *)a, (int)c == 1 ? WAIT_WAKES_ONE : WAIT_WAKES_ALL);
    if (delay > 0 && is_condition(a, b))
        delay = 0;
    long result = NEXT(ARGUMENTS);
    contention_charge(delay);
    return result;
}

static __attribute__((noinline)) long use_futex(PARAMETERS) {
    switch (b & FUTEX_OPERATION_MASK) {
    case FUTEX_OPERATION_WAIT:
    case FUTEX_OPERATION_WAIT_BITSET:
    case FUTEX_OPERATION_LOCK_PI:
    case FUTEX_OPERATION_LOCK_PI2:
        WAIT_IN(syscall, (ARGUMENTS), WAIT_FUTEX, a, (int)c != CONTENDED || d, true)
    default:
        return wake(ARGUMENTS);
    }
}

static COLD long wait_in_kernel(PARAMETERS) WAIT_IN(syscall, (ARGUMENTS), WAIT_OTHER, 0, true, true)

    static COLD long call_alone(PARAMETERS) {
    server_thread_step_aside(true);
    long result = NEXT(ARGUMENTS);
    server_thread_come_back();
    return result;
}

static COLD long replace_program(PARAMETERS) {
    server_jobs_finish(SERVER_JOB_BEFORE_EXEC);
    perf_before_exec();
    signal_before_exec();
    long result = NEXT(ARGUMENTS);
    signal_after_exec();
    return result;
}

static COLD long install_filter(PARAMETERS, long program) {
    sandbox_before_filter((uintptr_t)program);
    long result = NEXT(ARGUMENTS);
    sandbox_after_filter();
    return result;
}

static int change_mask(int how, const sigset_t *set, sigset_t *old) {
    return (int)NEXT(SYS_rt_sigprocmask, how, (long)set, (long)old, sizeof(uint64_t), 0, 0);
}

struct kernel_action {
    void (*handler)(int);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

static struct kernel_action as_kernel_has_it(const struct sigaction *action) {
    struct kernel_action shown = {action->sa_handler, (unsigned)action->sa_flags,
                                  action->sa_restorer, 0};
    memcpy(&shown.mask, &action->sa_mask, sizeof shown.mask);
    return shown;
}

static COLD long swap_action(PARAMETERS) {
    const struct kernel_action *given = (const void *)b;
    struct sigaction action = {0}, old;
    if (given) {
        action = (struct sigaction){.sa_handler = given->handler, .sa_flags = (int)given->flags};
        memcpy(&action.sa_mask, &given->mask, sizeof given->mask);
    }
    if (!signal_swap_action((int)a, given ? &action : NULL, &old))
        return NEXT(ARGUMENTS);
    if (c)
        *(struct kernel_action *)c = as_kernel_has_it(&old);
    return 0;
}

static COLD long swap_fatal_action(PARAMETERS) {
    long result = NEXT(ARGUMENTS);
    struct kernel_action *old = (void *)c;
    struct sigaction shown = {.sa_handler = result == 0 && old ? old->handler : SIG_DFL};
    fatal_signals_show((int)a, &shown);
    if (result == 0 && old && shown.sa_handler != old->handler)
        *old = as_kernel_has_it(&shown);
    if (result == 0 && b)
        fatal_signals_take_over((int)a);
    return result;
}

// Programs pass bad pointers here on purpose, to see whether memory can be read.
static COLD long change_mask_if_readable(PARAMETERS) {
    struct probe probe = {0};
    if (d != sizeof(uint64_t) || (b && !probe_is_readable(&probe, (uintptr_t)b, sizeof(uint64_t))))
        return NEXT(ARGUMENTS);
    return signal_change_mask(change_mask, (int)a, (const sigset_t *)b, (sigset_t *)c);
}

long hooked_syscall(PARAMETERS) {
    switch (local.in_shim ? -1 : number) {
    case SYS_futex:
        return use_futex(ARGUMENTS);
    case SYS_io_getevents:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return wait_in_kernel(ARGUMENTS);
    case SYS_unshare:
        return a && privilege_moves_process(a) ? call_alone(ARGUMENTS) : NEXT(ARGUMENTS);
    case SYS_setns:
        return privilege_moves_process(0) ? call_alone(ARGUMENTS) : NEXT(ARGUMENTS);
    // These confine the calling thread only, and the server thread must not be left with more than
    // it has.
    case SYS_capset:
    case SYS_setuid:
    case SYS_setgid:
    case SYS_setreuid:
    case SYS_setregid:
    case SYS_setresuid:
    case SYS_setresgid:
    case SYS_setgroups:
    case LANDLOCK_RESTRICT_SELF:
        return call_alone(ARGUMENTS);
    case SYS_prctl:
        privilege_note_prctl((int)a, (int)b);
        if (privilege_prctl_installs_filter((int)a, (int)b, c))
            return install_filter(ARGUMENTS, (int)b == SECCOMP_FILTER_MODE ? c : 0);
        break;
    case SYS_execve:
    case ARCH_SYS_EXECVEAT:
        return replace_program(ARGUMENTS);
    case ARCH_SYS_SECCOMP:
        // Other forms only ask what the kernel has.
        if (((int)a == SECCOMP_SET_STRICT && !(int)b && !c) || ((int)a == SECCOMP_SET_FILTER && c))
            return install_filter(ARGUMENTS, c);
        break;
    case SYS_rt_sigaction:
        if (fatal_signals_find((int)a))
            return swap_fatal_action(ARGUMENTS);
        return (int)a == signal_sampling ? swap_action(ARGUMENTS) : NEXT(ARGUMENTS);
    case SYS_rt_sigprocmask:
        return change_mask_if_readable(ARGUMENTS);
    case SYS_exit:
        lifecycle_end();
        break;
    case SYS_exit_group:
        server_jobs_finish(SERVER_JOB_FINISH);
        break;
    default:
        break;
    }
    return NEXT(ARGUMENTS);
}
