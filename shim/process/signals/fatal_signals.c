#include "shim/process/signals/fatal_signals.h"

#include "shim/base/libc.h"
#include "shim/process/peek.h"
#include "shim/process/self.h"
#include "shim/process/signals/fault_mask.h"
#include "shim/process/signals/signal.h"

static signal_handler *_Atomic before_death;
static bool (*is_in_abort)(void);
static _Atomic bool expects_overflow;
static bool was_process_1;
static THREAD_LOCAL struct fatal_fault last_fault;

// A library after ours in LD_PRELOAD wraps sigaction, as libjsig does. It decides for itself which
// actions reach the kernel, so we leave faults to it.
static bool sigaction_is_wrapped;

ARCH_DISPATCH(fatal_signals_stand_in, choose_handler);

// The kernel drops any other signal that would kill process 1.
static bool is_immune(int number, const siginfo_t *information) {
    return !signal_is_fault(number, information) && KERNEL(getpid) == 1;
}

// The signal arrives again when the handler returns, so the core dump has no frame of ours here.
void fatal_signals_die(int number, siginfo_t *information, void *context) {
    if (is_immune(number, information) ||
        (number == SIGIO && expects_overflow && information->si_code == SI_KERNEL))
        return;
    change_real_mask(SIG_BLOCK, UINT64_MAX);
    bool is_delayed = before_death && self_is_ours();
    if (is_delayed)
        before_death(number, information, context);
    signal_action_set_real(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    // A signal that came during the delay must not run its handler.
    sigset_t *mask = &((ucontext_t *)context)->uc_sigmask;
    set_bits(mask, (is_delayed ? UINT64_MAX : bits_of(mask)) & ~bit_of(number));
    // The kernel logs a fault only if the instruction itself raises it, so let it do that again.
    if (!is_delayed && signal_is_fault(number, information) &&
        arch_will_fault_again(context, information))
        return;
    // When the queue is full, the kernel accepts a real-time signal only with this code.
    if (number >= LIBC_FIRST_RT)
        information->si_code = SI_USER;
    long process = KERNEL(getpid), thread = KERNEL(gettid);
    KERNEL(rt_tgsigqueueinfo, process, thread, number, information);
}

static void do_nothing(int number, siginfo_t *information, void *context) {
    (void)number, (void)information, (void)context;
}

// Returns what the stand-in jumps to. A handler that takes only the number ignores the other two.
SIGNAL_SAFE __attribute__((used)) signal_handler *choose_handler(int number, siginfo_t *information,
                                                                 ucontext_t *context);
signal_handler *choose_handler(int number, siginfo_t *information, ucontext_t *context) {
    if ((number == SIGSEGV || number == SIGBUS) && peek_takes_signal(number, information, context))
        return do_nothing;
    // A fault kills even if its signal is blocked or ignored.
    bool is_fault = signal_is_fault(number, information);
    if (fault_mask_hides(number, context))
        return is_fault ? fatal_signals_die : fault_mask_hold;
    void *handler = signal_action_take(number).handler;
    if (handler == SIG_IGN)
        return is_fault ? fatal_signals_die : do_nothing;
    if (handler == SIG_DFL)
        return fatal_signals_die;
    if (is_fault && before_death)
        last_fault =
            (struct fatal_fault){number, information->si_code, (uintptr_t)information->si_addr,
                                 arch_registers_of(context).ip};
    if (number != SIGABRT)
        return (signal_handler *)handler;
    // If the handler returns, abort sets SIG_DFL where no hook sees it. So this is our last chance.
    ((signal_handler *)handler)(number, information, context);
    return self_is_ours() && is_in_abort() ? fatal_signals_die : do_nothing;
}

void fatal_signals_before_abort(void) {
    if (before_death && self_is_ours() && !signal_action_has_handler(SIGABRT))
        change_real_mask(SIG_UNBLOCK, bit_of(SIGABRT));
}

struct fatal_fault fatal_signals_last_fault(void) {
    return last_fault;
}

// Process 1 dies only of a fault, and can't send itself one. So there we watch only the faults that
// come again when the instruction is retried.
static uint64_t signals_to_watch(void) {
    uint64_t harmless = bit_of(SIGTSTP) | bit_of(SIGTTIN) | bit_of(SIGTTOU) | bit_of(SIGCONT) |
                        bit_of(SIGCHLD) | bit_of(SIGURG) | bit_of(SIGWINCH);
    uint64_t wanted = before_death       ? ~(harmless | SIGNAL_UNCATCHABLE)
                      : expects_overflow ? bit_of(SIGIO)
                                         : 0;
    return SIGNAL_BAD_ADDRESS |
           (was_process_1 ? wanted & (bit_of(SIGFPE) | bit_of(SIGILL)) : wanted);
}

static void watch(void) {
    was_process_1 = self.id == 1;
    uint64_t signals = signals_to_watch();
    signal_action_watch(signals);
    if (before_death && !sigaction_is_wrapped)
        fault_mask_start(signals & SIGNAL_FAULTS & ~bit_of(SIGSYS));
}

void fatal_signals_start(void) {
    void *libcs_own = libc_next("__sigaction");
    sigaction_is_wrapped = libcs_own && libcs_own != libc_next("sigaction");
    signal_action_exclude(sigaction_is_wrapped ? SIGNAL_FAULTS : 0);
    watch();
    peek_start(fatal_signals_stand_in);
}

void fatal_signals_watch(signal_handler *act, bool (*detects_abort)(void)) {
    is_in_abort = detects_abort;
    before_death = act;
    watch();
}

void fatal_signals_expect_overflow(void) {
    expects_overflow = signal_sampling != SIGIO;
    signal_action_watch(signals_to_watch());
}

void fatal_signals_after_fork(void) {
    if (was_process_1 != (self.id == 1))
        watch();
}
