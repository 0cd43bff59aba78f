#include "shim/process/signals/signal_mask.h"

#include "shim/base/argument.h"
#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/process/signals/fault_mask.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/signal_bits.h"
#include "shim/process/signals/signal_stack.h"
#include "shim/process/threads/threads.h"

#include <errno.h>

// Whether the host believes the sampling signal blocked can't be kept in a variable: siglongjmp and
// the return from a handler both change the mask where no hook sees it. But programs nearly always
// treat alike all the signals that they don't use. So we read it from the real bit of a
// neighbouring signal, and local.signal_difference only says how the host has set the two
// differently.
static uint64_t neighbour_bit;
enum difference { SAME, BLOCKED_ALONE, OPEN_ALONE };

static _Atomic bool host_has_timer;

// Once the host has been sent the signal, it is added to each signalfd that asked for it.
static _Atomic bool host_is_sent_it;
static struct {
    _Atomic int number; // the descriptor plus 1, or 0
    uint64_t mask;
} descriptors[8];

// Our handler ran as a system call returned EINTR, and did not call the host's.
static THREAD_LOCAL volatile bool took_interruption;

bool signal_ticks_interrupt;

static enum difference difference_in(uint64_t mask) {
    bool is_blocked = mask & signal_sampling_bit;
    return is_blocked == !!(mask & neighbour_bit) ? SAME : is_blocked ? BLOCKED_ALONE : OPEN_ALONE;
}

static bool seems_blocked(uint64_t real, enum difference difference) {
    return real & neighbour_bit ? difference != OPEN_ALONE : difference == BLOCKED_ALONE;
}

// The mask as the host believes it to be.
static uint64_t shown(uint64_t real) {
    bool blocked = seems_blocked(real, local.signal_difference);
    return blocked ? real | signal_sampling_bit : real & ~signal_sampling_bit;
}

// A kernel with CONFIG_POSIX_CPU_TIMERS_TASK_WORK fires CPU timers only on the way out of a system
// call. Every recent one has that option.
void signal_mask_start(void) {
    int neighbour = signal_sampling < SIGRTMIN ? SIGPWR : SIGRTMAX - 6;
    neighbour_bit = bit_of(neighbour == signal_sampling ? neighbour - 1 : neighbour);
    signal_ticks_interrupt = !arch_kernel_is_recent;
    self.has_slow_waits |= signal_ticks_interrupt;
    signal_mask_adopt();
}

void signal_mask_note_interruption(bool by_our_handler) {
    took_interruption = by_our_handler;
}

void signal_mask_make_real(void) {
    if (!signal_sampling)
        return;
    uint64_t real = change_real_mask(SIG_BLOCK, 0);
    fault_mask_make_real(real);
    if (shown(real) & signal_sampling_bit)
        signal_mask_block_ticks();
}

static bool is_pending(void) {
    uint64_t pending = 0;
    KERNEL(rt_sigpending, &pending, sizeof pending);
    return pending & signal_sampling_bit;
}

static void forget_holding(void) {
    local.signal_held = false;
    if (local.thread)
        local.thread->holds_host_signal = false;
}

static void stop_holding(void) {
    forget_holding();
    signal_mask_unblock_ticks();
}

static bool blocks_are_real(void) {
    return unlikely(host_has_timer) && signal_action_has_handler(signal_sampling);
}

// Once blocks are real, the kernel's mask is the only record of this thread's.
static void leave_block_to_kernel(void) {
    bool is_alone = local.signal_difference == BLOCKED_ALONE;
    if (!(is_alone || local.signal_held) || !self_is_ours())
        return;
    if (is_alone) {
        signal_mask_block_ticks();
        local.signal_difference = SAME;
    }
    forget_holding();
}

void signal_mask_note_host_timer(void) {
    host_has_timer = true;
    if (!blocks_are_real())
        return;
    if (shown(change_real_mask(SIG_BLOCK, 0)) & signal_sampling_bit)
        signal_mask_block_ticks();
    leave_block_to_kernel();
}

bool signal_host_has_timer(void) {
    return host_has_timer;
}

// Updates local.signal_difference. A host rarely sets the two signals differently, so only then
// does this make a system call. It runs before the change, since unblocking delivers a pending
// signal at once.
static void note_difference(signal_mask_changer *change, int how, uint64_t given) {
    bool touches = how == SIG_SETMASK || (given & (signal_sampling_bit | neighbour_bit));
    if (!touches || (difference_in(given) == SAME && local.signal_difference == SAME))
        return;
    sigset_t real = {0};
    change(SIG_BLOCK, NULL, &real);
    enum difference now = difference_in(mask_after(how, shown(bits_of(&real)), given));
    if (now == BLOCKED_ALONE && how != SIG_UNBLOCK && (given & signal_sampling_bit) &&
        blocks_are_real())
        now = SAME;
    if (now != local.signal_difference && self_may_change_state())
        local.signal_difference = (uint8_t)now;
}

int signal_mask_change(signal_mask_changer *change, int how, const sigset_t *set, sigset_t *old) {
    // Our own code has every signal blocked. libc would unblock its private ones, one of which
    // cancels a thread, and also wakes the server thread, which it would kill.
    if (local.in_shim) {
        if (old)
            set_bits(old, UINT64_MAX);
        return 0;
    }
    if (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
        return change(how, set, old);
    if (!signal_sampling)
        return fault_mask_change(change, how, set, old);
    enum difference before = local.signal_difference;
    sigset_t given; // no signal is in the part that stays unset, which is slow to clear
    if (set) {
        uint64_t bits = bits_of(set);
        note_difference(change, how, bits);
        bool keeps_holding = local.signal_held && how == SIG_SETMASK;
        bool is_as_given =
            how == SIG_UNBLOCK || keeps_holding || blocks_are_real() || !self_may_record();
        if (!is_as_given)
            bits &= ~signal_sampling_bit;
        // On a nearly full signal stack, ticks stay blocked until the handler returns or jumps out.
        bool opens = how == SIG_SETMASK || (how == SIG_UNBLOCK && (bits & signal_sampling_bit));
        if (opens && !signal_stack_lets_ticks_in())
            bits = how == SIG_UNBLOCK ? bits & ~signal_sampling_bit : bits | signal_sampling_bit;
        set_bits(&given, bits);
    }
    int result = fault_mask_change(change, how, set ? &given : NULL, old);
    if (result == 0 && old) {
        // If it is really blocked and not held, a handler's mask did that, so it shows as blocked.
        uint64_t real = local.signal_held ? bits_of(old) & ~signal_sampling_bit : bits_of(old);
        set_bits(old, seems_blocked(real, before) ? real | signal_sampling_bit : real);
    }
    if (blocks_are_real())
        leave_block_to_kernel();
    else if (unlikely(local.signal_held) && self_is_ours() && !is_pending())
        stop_holding();
    return result;
}

void signal_mask_adopt(void) {
    if (!signal_sampling || !self_may_record())
        return;
    uint64_t real = change_real_mask(SIG_BLOCK, 0);
    fault_mask_adopt(real);
    if (blocks_are_real())
        return leave_block_to_kernel();
    if (!(real & signal_sampling_bit))
        return;
    if (!local.signal_held && self_may_change_state())
        local.signal_difference = (uint8_t)difference_in(real);
    if (!local.signal_held || !is_pending())
        stop_holding();
}

bool signal_host_uses_it(void) {
    return host_is_sent_it || signal_action_has_handler(signal_sampling);
}

bool signal_mask_block_ticks(void) {
    return !(change_real_mask(SIG_BLOCK, signal_sampling_bit) & signal_sampling_bit);
}

ENDS_HOSTS_WORK void signal_mask_unblock_ticks(void) {
    change_real_mask(SIG_UNBLOCK, signal_sampling_bit);
}

const sigset_t *signal_mask_for_wait(const sigset_t *mask, sigset_t *copy) {
    if (!signal_ticks_interrupt || !self_is_active() || signal_host_uses_it() ||
        !argument_is_readable(mask, sizeof(uint64_t)))
        return mask;
    set_bits(copy, bits_of(mask) | signal_sampling_bit);
    return copy;
}

static bool lets_it_in(const sigset_t *mask) {
    return argument_is_readable(mask, sizeof(uint64_t)) && !(bits_of(mask) & signal_sampling_bit);
}

// In a handler of the host's the signal may be really blocked, with a tick pending that would end
// the wait at once. So we unblock it first, which delivers that tick. It stays blocked if the host
// uses the signal and believes it unblocked: one of the host's own would not be held then, and its
// handler would run before the wait instead of ending it.
struct signal_mask_wait signal_mask_before_wait(const sigset_t *mask) {
    if (!signal_sampling || !self_is_active())
        return (struct signal_mask_wait){0};
    uint64_t real = local.signal_held ? 0 : change_real_mask(SIG_BLOCK, 0);
    bool may_open = (shown(real) & signal_sampling_bit) || !signal_host_uses_it();
    bool is_blocked = (real & signal_sampling_bit) && may_open && lets_it_in(mask);
    if (is_blocked)
        signal_mask_unblock_ticks();
    took_interruption = false;
    return (struct signal_mask_wait){mask, is_blocked};
}

// The wait's mask lasts only until the first handler returns. If that handler was ours, the host's
// signal is still pending and now blocked. Waiting for no time under the same mask delivers it.
void signal_mask_after_wait(struct signal_mask_wait call, int result) {
    if (!call.mask || !self_is_active())
        return;
    int host_errno = errno;
    while (result < 0 && host_errno == EINTR && took_interruption) {
        took_interruption = false;
        KERNEL(ppoll, NULL, 0, &(struct timespec){0}, call.mask, sizeof(uint64_t));
    }
    if (unlikely(local.signal_held))
        signal_mask_adopt();
    if (call.must_block_again)
        signal_mask_block_ticks();
    errno = host_errno;
}

// A signal that the real mask blocks can only have come through the mask of a call such as
// sigsuspend. The host is waiting for it there, so it is not held.
bool signal_mask_hold_if_blocked(const siginfo_t *information, ucontext_t *context) {
    uint64_t real = bits_of(&context->uc_sigmask);
    if ((real & signal_sampling_bit) || !(shown(real) & signal_sampling_bit))
        return false;
    set_bits(&context->uc_sigmask, bits_of(&context->uc_sigmask) | signal_sampling_bit);
    local.signal_held = true;
    if (!atomic_exchange(&host_is_sent_it, true))
        for (size_t i = 0; i < COUNT_OF(descriptors); i++)
            if (descriptors[i].number)
                KERNEL(signalfd4, descriptors[i].number - 1, &descriptors[i].mask, sizeof(uint64_t),
                       0);
    signal_send_again(signal_sampling, information);
    return true;
}

sigset_t signal_mask_for_signalfd(const sigset_t *wanted) {
    sigset_t mask = {0};
    set_bits(&mask, host_is_sent_it ? bits_of(wanted) : bits_of(wanted) & ~signal_sampling_bit);
    return mask;
}

void signal_mask_note_signalfd(int descriptor, const sigset_t *wanted) {
    size_t unused = 0;
    for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
        if (descriptors[i].number == descriptor + 1)
            descriptors[i].number = 0;
        if (descriptors[i].number == 0)
            unused = i;
    }
    if (bits_of(wanted) & signal_sampling_bit) {
        descriptors[unused].mask = bits_of(wanted);
        descriptors[unused].number = descriptor + 1;
    }
}
