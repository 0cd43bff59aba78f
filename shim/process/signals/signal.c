#include "shim/process/signals/signal.h"

#include "shim/process/self.h"
#include "shim/process/signals/fatal_signals.h"

// An owner is a thread's record, which is aligned to 1 KiB. The bits that its address leaves free
// hold a pattern that a timer of the host's is very unlikely to send.
#define MARK UINT64_C(0x5a7000000000023d)
#define MARK_MASK UINT64_C(0xffff0000000003ff)

int signal_sampling;
uint64_t signal_sampling_bit;

void signal_start(int number, signal_handler *handler) {
    signal_action_claim(number, handler);
    signal_sampling_bit = bit_of(number);
    signal_sampling = number;
    signal_mask_start();
}

// The kernel itself deletes our timers at exec, and discards their pending ticks.
void signal_before_exec(void) {
    if (!self_is_active())
        return;
    signal_mask_make_real();
    signal_action_before_exec();
}

void signal_after_exec(void) {
    if (!self_is_active())
        return;
    signal_action_after_exec();
    signal_mask_adopt();
}

union sigval signal_mark(void *owner) {
    return (union sigval){.sival_ptr = (void *)((uintptr_t)owner | MARK)};
}

void *signal_owner(const siginfo_t *information) {
    uintptr_t value = (uintptr_t)information->si_value.sival_ptr;
    bool is_ours = information->si_code == SI_TIMER && (value & MARK_MASK) == MARK;
    return is_ours ? (void *)(value & ~MARK_MASK) : NULL;
}

// rt_sigqueueinfo keeps the original sender only if the target is the calling thread's own id. The
// signal still goes to the whole process.
void signal_send_again(int number, const siginfo_t *information) {
    long process = KERNEL(getpid), thread = KERNEL(gettid);
    if (information->si_code == SI_TKILL)
        KERNEL(rt_tgsigqueueinfo, process, thread, number, information);
    else
        KERNEL(rt_sigqueueinfo, thread, number, information);
}

void signal_pass_on(int number, siginfo_t *information, void *context) {
    if (number == signal_sampling && signal_mask_hold_if_blocked(information, context))
        return;
    struct signal_kernel_action action = signal_action_take(number);
    if (action.handler == SIG_DFL && number != SIGURG && number != SIGWINCH)
        fatal_signals_die(number, information, context);
    if (action.handler == SIG_DFL || action.handler == SIG_IGN)
        return;
    uint64_t mask = bits_of(&((ucontext_t *)context)->uc_sigmask) | action.mask;
    change_real_mask(SIG_SETMASK, action.flags & SA_NODEFER ? mask : mask | bit_of(number));
    ((signal_handler *)action.handler)(number, information, context);
    signal_mask_note_interruption(false);
}
