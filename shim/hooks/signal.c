// The calls that could take our signals or our signal stack away, or show them to the host.
#include "shim/process/signals/signal.h"

#include "shim/base/local.h"
#include "shim/hooks/hook.h"
#include "shim/process/signals/signal_stack.h"
#include "shim/profiles/cpu/perf.h"
#include "shim/profiles/cpu/sampler.h"

#include <errno.h>
#include <sys/signalfd.h>

typedef void (*plain_handler)(int);

REAL_FUNCTION(sigaction, REAL_LIBC, NULL);

static int set_action(int number, const struct sigaction *action, struct sigaction *old) {
    if (signal_action_intercept(number, action, old))
        return 0;
    int result = REAL(sigaction)(number, action, old);
    if (result == 0)
        signal_action_show(number, old);
    return result;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    return local.in_shim ? REAL(sigaction)(number, action, old)
                         : signal_stack_set_action(set_action, number, action, old);
}

static plain_handler set_handler(plain_handler (*set)(int, plain_handler), int flags, int number,
                                 plain_handler handler) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old = {0};
    if (handler == SIG_ERR || local.in_shim || !signal_is_valid(number))
        return set(number, handler);
    set_bits(&action.sa_mask, flags & SA_NODEFER ? 0 : bit_of(number));
    if (!signal_action_intercept(number, &action, &old)) {
        old.sa_handler = set(number, handler);
        signal_action_show(number, &old);
    }
    return old.sa_handler;
}

#define SET_HANDLER(name, flags)                                                                   \
    HOOK(plain_handler, name, (int number, plain_handler handler)) {                               \
        return set_handler(REAL(name), (int)(flags), number, handler);                             \
    }

SET_HANDLER(signal, SA_RESTART)
SET_HANDLER(bsd_signal, SA_RESTART)
SET_HANDLER(sysv_signal, SA_RESETHAND | SA_NODEFER)
SET_HANDLER(__sysv_signal, SA_RESETHAND | SA_NODEFER)

FAST_HOOK(REAL_LIBC, int, raise, (int number), (number), number == signal_sampling) {
    if (!number || number != signal_sampling)
        return REAL(raise)(number);
    sampler_before_raise();
    int result = REAL(raise)(number);
    sampler_after_raise();
    return result;
}

HOOK(int, sigprocmask, (int how, const sigset_t *set, sigset_t *old)) {
    return signal_mask_change(REAL(sigprocmask), how, set, old);
}

HOOK(int, pthread_sigmask, (int how, const sigset_t *set, sigset_t *old)) {
    return signal_mask_change(REAL(pthread_sigmask), how, set, old);
}

// These three are obsolete, and are written here in terms of the hooks above.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

EXPORT int sigignore(int number) {
    return sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

EXPORT plain_handler sigset(int number, plain_handler handler) {
    sigset_t set, before;
    struct sigaction action = {.sa_handler = handler}, old;
    sigemptyset(&set);
    if (sigaddset(&set, number) != 0 ||
        sigaction(number, handler == SIG_HOLD ? NULL : &action, &old) != 0 ||
        sigprocmask(handler == SIG_HOLD ? SIG_BLOCK : SIG_UNBLOCK, &set, &before) != 0)
        return SIG_ERR;
    return sigismember(&before, number) ? SIG_HOLD : old.sa_handler;
}

EXPORT int sighold(int number) {
    sigset_t set;
    sigemptyset(&set);
    return sigaddset(&set, number) != 0 ? -1 : sigprocmask(SIG_BLOCK, &set, NULL);
}

// Any signal ends this call, so the sampling signal stays out unless the host has a use for it.
HOOK(int, sigsuspend, (const sigset_t *mask)) {
    struct wait wait;
    sigset_t widened = {0};
    memcpy(&widened, mask, sizeof(uint64_t));
    struct signal_mask_wait call = {0};
    if (signal_host_uses_it())
        call = signal_mask_before_wait(mask);
    else if (signal_sampling)
        sigaddset(&widened, signal_sampling);
    wait_begin(&wait, WAIT_OTHER, 0, (const void *)REAL(sigsuspend));
    int result = REAL_AT_HAND(sigsuspend)(&widened);
    wait_end(&wait, true);
    signal_mask_after_wait(call, result);
    return result;
}

// Other threads keep the sampling signal unblocked. One of them may take the host's own from under
// a wait that it has woken, and then queues it again. An EINTR is put down to that only if every
// signal is blocked or waited for, so that no handler of the host's can have run.
static bool was_woken_in_vain(const sigset_t *set) {
    if (errno != EINTR || !self_is_active() || !(bits_of(set) & signal_sampling_bit))
        return false;
    uint64_t shut_out = change_real_mask(SIG_BLOCK, 0) | bits_of(set);
    return (shut_out | SIGNAL_FAULTS | SIGNAL_UNCATCHABLE) == UINT64_MAX;
}

// What is left of a time limit that the kernel has accepted.
static const struct timespec *shorten(const struct timespec *limit, int64_t began,
                                      struct timespec *rest) {
    if (!limit || !began || limit->tv_sec >= NEVER / SECOND)
        return limit;
    int64_t left = clock_nanoseconds(*limit) - (clock_now() - began);
    *rest = clock_timespec(left > 0 ? left : 0);
    return rest;
}

HOOK(int, sigtimedwait,
     (const sigset_t *set, siginfo_t *information, const struct timespec *limit)) {
    struct wait wait;
    siginfo_t taken;
    int number, host_errno = errno;
    int64_t began = self_is_active() ? clock_now() : 0;
    struct timespec rest;
    wait_begin(&wait, WAIT_OTHER, 0, (const void *)REAL(sigtimedwait));
    for (const struct timespec *left = limit;; left = shorten(limit, began, &rest)) {
        errno = host_errno;
        number = REAL_AT_HAND(sigtimedwait)(set, &taken, left);
        if (number < 0 ? !was_woken_in_vain(set)
                       : number != signal_sampling || !perf_discards(&taken))
            break;
    }
    wait_end(&wait, true);
    if (number > 0 && information)
        *information = taken;
    if (unlikely(local.signal_held))
        signal_mask_adopt();
    return number;
}

EXPORT int sigwaitinfo(const sigset_t *set, siginfo_t *information) {
    return sigtimedwait(set, information, NULL);
}

EXPORT int sigwait(const sigset_t *set, int *number) {
    int host_errno = errno, taken;
    while ((taken = sigtimedwait(set, NULL, NULL)) < 0 && errno == EINTR)
        ;
    int error = taken < 0 ? errno : 0;
    if (taken >= 0)
        *number = taken;
    errno = host_errno;
    return error;
}

HOOK(int, signalfd, (int descriptor, const sigset_t *wanted, int flags)) {
    sigset_t mask = signal_mask_for_signalfd(wanted);
    descriptor = REAL(signalfd)(descriptor, &mask, flags);
    if (descriptor >= 0)
        signal_mask_note_signalfd(descriptor, wanted);
    return descriptor;
}

HOOK(int, sigaltstack, (const stack_t *stack, stack_t *old)) {
    return signal_stack_swap(REAL(sigaltstack), stack, old);
}

HOOK(void, siglongjmp, (sigjmp_buf target, int value)) {
    signal_stack_jump_if_nearly_full(REAL(siglongjmp), target, value);
    REAL_AT_HAND(siglongjmp)(target, value);
    __builtin_unreachable();
}

// In a program built with _FORTIFY_SOURCE, every jump calls this. Its check would refuse a jump
// from the spare stack, so that one is made by siglongjmp.
HOOK(void, __longjmp_chk, (sigjmp_buf target, int value)) {
    signal_stack_jump_if_nearly_full(REAL(siglongjmp), target, value);
    REAL(__longjmp_chk)(target, value);
}
