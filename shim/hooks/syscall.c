// libc's syscall, through which Rust and libstdc++ wait, and programs reach what libc does not
// wrap.
#include "shim/base/argument.h"
#include "shim/base/futex.h"
#include "shim/base/local.h"
#include "shim/hooks/exec.h"
#include "shim/hooks/hook.h"
#include "shim/hooks/privilege.h"
#include "shim/process/modules.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/spare_stack.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/cpu/unasked.h"
#include "shim/profiles/threads/lifecycle.h"
#include "shim/profiles/waits/contention.h"
#include "shim/profiles/waits/fast_io.h"
#include "shim/profiles/waits/ring_wait.h"
#include "shim/sandbox/sandbox.h"

#include <fcntl.h>
#include <unistd.h>

enum { SECCOMP_SET_STRICT, SECCOMP_SET_FILTER };

// Newer than some of the headers that we build with, and the same on every processor.
enum { LANDLOCK_RESTRICT_SELF = 446 };

#define PARAMETERS long number, long a, long b, long c, long d, long e, long f
#define ARGUMENTS number, a, b, c, d, e, f

// clone returns on another stack and vfork twice on the same one, so we must have no frame during
// them. All six arguments are passed on: both processors put them where a variadic call has them.
typedef long system_call(PARAMETERS);
ARCH_DISPATCH(syscall, choose_call);
REAL_FUNCTION(syscall, REAL_LIBC, NULL);
#define NEXT ((system_call *)real_get(&real_syscall))

// Rust's Mutex, like most locks made of one futex, is 2 while it has waiters. Whoever wakes one of
// them has just released it.
enum { CONTENDED = 2 };

// A caller's address, with the answer in a new lowest bit.
static void look_for_tbb(void *answer) {
    const struct module *module = modules_find(*(uintptr_t *)answer >> 1);
    *(uintptr_t *)answer |= module && strstr(module->name, "libtbb");
}

// TBB waits for that value too, but on a word of each thread's own, and also when it is idle. Its
// wakes don't say who held a lock for how long.
static bool is_tbb(uintptr_t caller) {
    static _Atomic uintptr_t answers[64];
    _Atomic uintptr_t *slot = &answers[hash_word(0, caller) % COUNT_OF(answers)];
    uintptr_t answer = *slot;
    if (answer >> 1 != caller && self_is_active()) {
        answer = caller << 1;
        spare_stack_call(look_for_tbb, &answer);
        *slot = answer;
    }
    return answer & 1;
}

// A condition variable's counter also has the value 2 at some point, but is then 3 when it wakes a
// waiter. We have the kernel compare the word, since a lock may be freed as soon as it is released.
static bool is_condition(long word, long operation) {
    return KERNEL(futex, word, FUTEX_OPERATION_CMP_REQUEUE | (operation & FUTEX_OPERATION_PRIVATE),
                  0, 0, word, CONTENDED + 1) == 0;
}

static __attribute__((noinline)) long wake(PARAMETERS) {
    int64_t delay = wait_hand_over((const void *)a, (int)c == 1 ? WAIT_WAKES_ONE : WAIT_WAKES_ALL);
    if (delay <= 0 || is_condition(a, b))
        return NEXT(ARGUMENTS);
    long result = NEXT(ARGUMENTS);
    contention_charge(delay);
    return result;
}

HOOK_SAFE static long use_futex(PARAMETERS) {
    switch (b & FUTEX_OPERATION_MASK) {
    case FUTEX_OPERATION_WAIT:
    case FUTEX_OPERATION_WAIT_BITSET:
    case FUTEX_OPERATION_LOCK_PI:
    case FUTEX_OPERATION_LOCK_PI2:
        WAIT_IN(syscall, (ARGUMENTS), WAIT_FUTEX, a,
                (int)c != CONTENDED || d || is_tbb((uintptr_t)__builtin_return_address(0)), true)
    default:
        return wait_may_hand_over((const void *)a) ? wake(ARGUMENTS) : NEXT(ARGUMENTS);
    }
}

HOOK_SAFE static COLD long wait_in_kernel(PARAMETERS){
    WAIT_IN(syscall, (ARGUMENTS), WAIT_OTHER, 0, true, true)}

HOOK_SAFE static COLD long call_alone(PARAMETERS) {
    fast_io_before_confinement();
    server_thread_step_aside(true);
    long result = NEXT(ARGUMENTS);
    server_thread_come_back();
    return result;
}

HOOK_SAFE static long wait_in_ring(PARAMETERS){RING_WAIT_IN(syscall, (ARGUMENTS))}

HOOK_SAFE static COLD long replace_program(PARAMETERS) {
    if (number == SYS_execve)
        exec_begin(AT_FDCWD, (const char *)a, 0);
    else
        exec_begin((int)a, (const char *)b, (int)e & AT_EMPTY_PATH);
    long result = NEXT(ARGUMENTS);
    signal_after_exec();
    return result;
}

HOOK_SAFE static COLD long install_filter(PARAMETERS) {
    sandbox_before_filter(number == SYS_prctl && (int)b != SECCOMP_FILTER_MODE ? 0 : (uintptr_t)c);
    long result = NEXT(ARGUMENTS);
    sandbox_after_filter();
    return result;
}

static int change_mask(int how, const sigset_t *set, sigset_t *old) {
    return (int)NEXT(SYS_rt_sigprocmask, how, (long)set, (long)old, sizeof(uint64_t), 0, 0);
}

// Programs pass bad pointers to rt_sigaction and rt_sigprocmask on purpose, to see whether memory
// can be read. While passive we can't check, but then only the sampling signal has a stand-in.
static bool may_read_actions(int number, const struct signal_kernel_action *given,
                             const struct signal_kernel_action *shown) {
    if (!self_may_record())
        return signal_sampling && number == signal_sampling;
    return argument_is_readable(given, sizeof *given) &&
           (!shown || argument_is_readable(shown, sizeof *shown));
}

HOOK_SAFE static COLD long swap_action(PARAMETERS) {
    struct signal_kernel_action *given = (void *)b, *shown = (void *)c;
    if (d != sizeof given->mask || (given && !may_read_actions((int)a, given, shown)))
        return NEXT(ARGUMENTS);
    struct sigaction action = given ? signal_libc_action(given) : (struct sigaction){0}, old;
    if (!given || !signal_action_intercept((int)a, &action, &old)) {
        long result = NEXT(ARGUMENTS);
        if (result != 0 || !shown)
            return result;
        old = signal_libc_action(shown);
        signal_action_show((int)a, &old);
    }
    if (shown)
        *shown = (struct signal_kernel_action){(void *)old.sa_sigaction, (unsigned)old.sa_flags,
                                               old.sa_restorer, bits_of(&old.sa_mask)};
    return 0;
}

HOOK_SAFE static COLD long change_mask_if_readable(PARAMETERS) {
    if (d != sizeof(uint64_t) || (b && !argument_is_readable((const void *)b, sizeof(uint64_t))))
        return NEXT(ARGUMENTS);
    return signal_mask_change(change_mask, (int)a, (const sigset_t *)b, (sigset_t *)c);
}

__attribute__((used)) system_call *choose_call(long number, long a, long b, long c);
system_call *choose_call(long number, long a, long b, long c) {
    switch (local.in_shim ? -1 : number) {
    case SYS_futex:
        return use_futex;
    case SYS_io_getevents:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return wait_in_kernel;
    case RING_SETUP_CALL:
        unasked_note_hooked_ring();
        break;
    case RING_WAIT_CALL:
        // A call that waits for all that it submits, as libuv's do, leaves nothing in flight.
        if ((unsigned)b > (unsigned)c)
            unasked_note_ring_requests();
        return (unsigned)c ? wait_in_ring : NEXT;
    case SYS_unshare:
        return a && privilege_moves_process(a) ? call_alone : NEXT;
    case SYS_setns:
        return privilege_moves_process(0) ? call_alone : NEXT;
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
        return call_alone;
    case SYS_prctl:
        privilege_note_prctl((int)a, (int)b);
        return privilege_prctl_installs_filter((int)a, (int)b, c) ? install_filter : NEXT;
    case SYS_execve:
    case ARCH_SYS_EXECVEAT:
        return replace_program;
    case ARCH_SYS_SECCOMP:
        // Other forms only ask what the kernel has.
        if (((int)a == SECCOMP_SET_STRICT && !(int)b && !c) || ((int)a == SECCOMP_SET_FILTER && c))
            return install_filter;
        break;
    case SYS_rt_sigaction:
        return swap_action;
    case SYS_rt_sigprocmask:
        return change_mask_if_readable;
    case SYS_exit:
        lifecycle_end();
        break;
    case SYS_exit_group:
        server_jobs_finish_alone();
        break;
    default:
        break;
    }
    return NEXT;
}
