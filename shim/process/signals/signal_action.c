#include "shim/process/signals/signal_action.h"

#include "shim/process/gate.h"
#include "shim/process/peek.h"
#include "shim/process/self.h"
#include "shim/process/signals/fatal_signals.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/stop.h"

#include <stdatomic.h>

// The flags in which a stand-in may differ from the host's action.
#define OWN_FLAGS (SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_RESETHAND | SIGNAL_HAS_RESTORER)

// What the host has set. An entry means something only while the kernel has the stand-in.
static struct {
    void *_Atomic handler;
    unsigned flags;
    uint64_t mask;
} hosts[SIGNAL_LAST + 1];

static signal_handler *claim_handlers[SIGNAL_LAST + 1];
static _Atomic uint64_t claimed, watched, excluded, ever_replaced;

static void each_signal(uint64_t signals, void (*visit)(int number)) {
    for (; signals; signals &= signals - 1)
        visit(__builtin_ctzll(signals) + 1);
}

void signal_action_set_real(int number, const struct sigaction *action, struct sigaction *old) {
    int host_errno = errno;
    struct local_outside outside = local_enter();
    sigaction(number, action, old);
    local_leave(outside);
    errno = host_errno;
}

static void on_claimed_signal(int number, siginfo_t *information, void *context) {
    if (*arch_register_in(context, ARCH_DWARF_RESULT) == (uintptr_t)-EINTR)
        signal_mask_note_interruption(true);
    if (claim_handlers[number])
        claim_handlers[number](number, information, context);
}

static bool is_stand_in(const struct sigaction *action) {
    return action->sa_sigaction == on_claimed_signal ||
           action->sa_sigaction == fatal_signals_stand_in;
}

// A handler can end the process if it is for a fault, if it resets itself, or if abort calls it.
static bool needs_stand_in(int number, const struct sigaction *action) {
    uint64_t bit = bit_of(number);
    if (!(bit & (claimed | watched) & ~excluded) || is_stand_in(action))
        return false;
    if (bit & (claimed | SIGNAL_BAD_ADDRESS))
        return true;
    if (!has_handler(action))
        return action->sa_handler == SIG_DFL;
    return bit & SIGNAL_FAULTS || action->sa_flags & SA_RESETHAND || number == SIGABRT;
}

static struct signal_kernel_action recorded(int number) {
    return (struct signal_kernel_action){
        .handler = hosts[number].handler, .flags = hosts[number].flags, .mask = hosts[number].mask};
}

static void record(int number, const struct sigaction *action, unsigned added_flags) {
    hosts[number].flags = (unsigned)action->sa_flags | added_flags;
    hosts[number].mask = bits_of(&action->sa_mask) & ~(bit_of(SIGKILL) | bit_of(SIGSTOP));
    hosts[number].handler = (void *)action->sa_sigaction;
}

// The other flags are as the kernel gave them, since it clears those that it does not know.
static void show(struct signal_kernel_action host, struct sigaction *old) {
    if (!old || !is_stand_in(old))
        return;
    unsigned flags = (unsigned)old->sa_flags;
    old->sa_sigaction = (signal_handler *)host.handler;
    old->sa_flags = (int)((flags & ~OWN_FLAGS) | (host.flags & OWN_FLAGS));
    if (!(flags & SIGNAL_HAS_RESTORER))
        old->sa_flags &= ~SIGNAL_HAS_RESTORER;
    set_bits(&old->sa_mask, host.mask);
}

void signal_action_show(int number, struct sigaction *old) {
    if (signal_is_valid(number))
        show(recorded(number), old);
}

// The kernel never has the host's action, even for a moment, since a tick or a peek's fault may
// come at any time. A system call is restarted unless the host's handler would have interrupted it.
static void install_stand_in(int number, const struct sigaction *action, unsigned added_flags,
                             struct sigaction *old) {
    struct signal_kernel_action before = recorded(number);
    struct sigaction stand_in = *action;
    bool is_claimed = claimed & bit_of(number);
    unsigned flags = (unsigned)action->sa_flags | (has_handler(action) ? 0 : SA_RESTART);
    if (is_claimed || !has_handler(action)) {
        flags |= SA_ONSTACK;
        set_bits(&stand_in.sa_mask, UINT64_MAX); // sigfillset omits libc's cancellation signal
    }
    stand_in.sa_sigaction = is_claimed ? on_claimed_signal : fatal_signals_stand_in;
    stand_in.sa_flags = (int)((flags & ~SA_RESETHAND) | SA_SIGINFO);
    record(number, action, added_flags);
    ever_replaced |= bit_of(number);
    signal_action_set_real(number, &stand_in, old);
    show(before, old);
}

// Tells peeks when a fault may go unrecovered: a handler runs with its mask and its own signal
// blocked, and an ignored signal has no stand-in during a spawn.
static void warn_peeks(int number, const struct sigaction *action) {
    if (action->sa_handler != SIG_DFL && !is_stand_in(action))
        peek_note_mask(bit_of(number) | (has_handler(action) ? bits_of(&action->sa_mask) : 0));
}

// We may make no system call, so the kernel keeps our handler and only the record changes. SIG_IGN
// goes to the kernel, for good: it must outlast an exec, for which a passive hook can't prepare.
static bool intercept_while_passive(int number, const struct sigaction *action,
                                    struct sigaction *old) {
    if (action->sa_handler == SIG_IGN)
        claimed &= ~bit_of(number);
    if (!(claimed & bit_of(number)))
        return false;
    struct signal_kernel_action before = recorded(number);
    record(number, action, SIGNAL_HAS_RESTORER);
    if (old)
        *old = signal_libc_action(&before);
    return true;
}

// Code that set a fault's handler where no hook saw it has our stand-in as its predecessor, and may
// call it. The record must then stay as it is, or that call could lead to the wrong handler.
static bool has_unseen_handler(int number) {
    struct sigaction real = {0};
    if (bit_of(number) & SIGNAL_FAULTS)
        signal_action_set_real(number, NULL, &real);
    return has_handler(&real) && !is_stand_in(&real);
}

bool signal_action_intercept(int number, const struct sigaction *action, struct sigaction *old) {
    if (!action || !signal_is_valid(number))
        return false;
    warn_peeks(number, action);
    if (!needs_stand_in(number, action) || !self_may_change_state())
        return false;
    if (!self_may_record())
        return intercept_while_passive(number, action, old);
    if (has_unseen_handler(number)) {
        signal_action_exclude(bit_of(number));
        return false;
    }
    install_stand_in(number, action, SIGNAL_HAS_RESTORER, old);
    return true;
}

static void set_for_host(int number, const struct sigaction *action) {
    if (!signal_action_intercept(number, action, NULL))
        signal_action_set_real(number, action, NULL);
}

// A thread that dies of a signal sets SIG_DFL, which must stay. It does so only after it has begun
// to end the process, so stop_is_ending is asked after the action has been read.
static void take_over(int number) {
    struct sigaction real = {0}, replaced = {0};
    signal_action_set_real(number, NULL, &real);
    warn_peeks(number, &real);
    if (!needs_stand_in(number, &real) || stop_is_ending())
        return;
    install_stand_in(number, &real, 0, &replaced);
    if (replaced.sa_handler != real.sa_handler) // another thread has set one since we read it
        set_for_host(number, &replaced);
}

static void restore(int number) {
    struct sigaction real = {0};
    signal_action_set_real(number, NULL, &real);
    if (is_stand_in(&real)) {
        signal_action_show(number, &real);
        signal_action_set_real(number, &real, NULL);
    }
}

void signal_action_claim(int number, signal_handler *handler) {
    claim_handlers[number] = handler;
    claimed |= bit_of(number);
    take_over(number);
}

void signal_action_watch(uint64_t signals) {
    uint64_t before = atomic_exchange(&watched, signals);
    each_signal(before & ~signals & ~claimed, restore);
    each_signal(signals & ~before & ~claimed & ~excluded, take_over);
}

void signal_action_exclude(uint64_t signals) {
    excluded |= signals;
}

// An ignored signal is really ignored while the host starts a program, which must inherit that.
// The kernel is asked first, to keep the server thread out of any library that wraps sigaction.
static void reclaim(int number) {
    struct signal_kernel_action kernels = {0};
    KERNEL(rt_sigaction, number, NULL, &kernels, sizeof kernels.mask);
    if (kernels.handler == (void *)on_claimed_signal)
        return;
    struct sigaction real = {0};
    signal_action_set_real(number, NULL, &real);
    if (!is_stand_in(&real) && (real.sa_handler != SIG_IGN || hosts[number].handler != SIG_IGN))
        take_over(number);
}

void signal_action_reclaim(void) {
    each_signal(claimed & signal_sampling_bit, reclaim);
}

void signal_action_restore(uint64_t signals) {
    if (hosts[signal_sampling].handler != SIG_IGN)
        signals &= ~signal_sampling_bit;
    claimed &= ~signals;
    each_signal(signals & ever_replaced, restore);
}

bool signal_action_has_handler(int number) {
    void *handler = hosts[number].handler;
    return handler != SIG_DFL && handler != SIG_IGN;
}

// Returns the handler that was there. Of threads that take the signal at once, only one gets it.
static COLD void *reset(int number, struct signal_kernel_action action) {
    void *handler =
        self_is_ours() ? atomic_exchange(&hosts[number].handler, SIG_DFL) : action.handler;
    action.handler = SIG_DFL;
    struct sigaction by_default = signal_libc_action(&action);
    set_for_host(number, &by_default);
    return handler;
}

struct signal_kernel_action signal_action_take(int number) {
    struct signal_kernel_action action = recorded(number);
    if (action.flags & SA_RESETHAND && action.handler != SIG_DFL && action.handler != SIG_IGN)
        action.handler = reset(number, action);
    return action;
}

// Only these signals keep a stand-in while the host ignores them.
static uint64_t ignored_signals(void) {
    uint64_t ignored = 0;
    for (uint64_t left = claimed | SIGNAL_BAD_ADDRESS; left; left &= left - 1)
        ignored |= hosts[__builtin_ctzll(left) + 1].handler == SIG_IGN ? left & -left : 0;
    return ignored;
}

static THREAD_LOCAL bool has_closed_gate;

// A child of vfork has actions of its own, so it need not hold off its parent's peeks.
void signal_action_before_exec(void) {
    uint64_t ignored = ignored_signals();
    if (ignored & SIGNAL_BAD_ADDRESS && self_is_ours() && !has_closed_gate) {
        has_closed_gate = true;
        gate_close(GATE_SPAWN);
    }
    each_signal(ignored, restore);
}

void signal_action_after_exec(void) {
    uint64_t ignored = ignored_signals();
    if (ignored && self_is_ours())
        each_signal(ignored, take_over);
    if (has_closed_gate) {
        has_closed_gate = false;
        gate_open(GATE_SPAWN);
    }
}
