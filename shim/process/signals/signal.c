#include "shim/process/signals/signal.h"

#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/process/signals/fatal_signals.h"
#include "shim/process/signals/signal_bits.h"
#include "shim/process/signals/stop.h"

#include <errno.h>
#include <string.h>

// A thread's record is aligned to its size, so a host's own timer is very unlikely to look like
// this.
#define MARK UINT64_C(0x5a7000000000023d)
#define MARK_MASK UINT64_C(0xffff0000000003ff)

// The host's action is kept in a ring, so that a handler never reads one half written.
enum { VERSIONS = 4 };

struct claim {
    int number;
    signal_handler *handler;
    struct sigaction actions[VERSIONS];
    _Atomic unsigned next, current;
    _Atomic bool is_given_back;
};

int signal_sampling;
static struct claim claims[2];

static struct claim *find_claim(int number) {
    for (size_t i = 0; i < COUNT_OF(claims); i++)
        if (claims[i].handler && claims[i].number == number && !claims[i].is_given_back)
            return &claims[i];
    return NULL;
}

// For a signal that has reached one of our handlers.
static struct claim *claim_of(int number) {
    struct claim *claim = claims;
    while (claim->number != number && claim + 1 < claims + COUNT_OF(claims))
        claim++;
    return claim;
}

static const struct sigaction *action_of(const struct claim *claim) {
    return &claim->actions[claim->current % VERSIONS];
}

static void keep_action(struct claim *claim, const struct sigaction *action) {
    unsigned version = ++claim->next;
    claim->actions[version % VERSIONS] = *action;
    claim->current = version;
}

void signal_set_real_action(int number, const struct sigaction *action, struct sigaction *old) {
    int host_errno = errno;
    struct local_outside outside = local_enter();
    sigaction(number, action, old);
    local_leave(outside);
    errno = host_errno;
}

static void on_signal(int number, siginfo_t *information, void *context) {
    if (*arch_register_in(context, ARCH_DWARF_RESULT) == (uintptr_t)-EINTR)
        signal_mask_note_interruption(true);
    claim_of(number)->handler(number, information, context);
}

// The host's signal restarts a call only if the host said so; ours never interrupts one.
static void install(struct claim *claim, struct sigaction *old) {
    const struct sigaction *hosts = action_of(claim);
    struct sigaction ours = {
        .sa_sigaction = on_signal,
        .sa_flags = SA_SIGINFO | SA_ONSTACK |
                    (has_handler(hosts) ? hosts->sa_flags & SA_RESTART : SA_RESTART),
    };
    // Not sigfillset, which leaves out the signal that cancels a thread.
    memset(&ours.sa_mask, 0xff, sizeof ours.sa_mask);
    signal_set_real_action(claim->number, &ours, old);
}

static void take_over(struct claim *claim) {
    struct sigaction old = {0};
    install(claim, &old);
    if (old.sa_sigaction != on_signal)
        keep_action(claim, &old);
}

void signal_claim(int number, signal_handler *handler, bool is_sampling) {
    struct claim *claim = &claims[is_sampling ? 0 : 1];
    claim->number = number;
    claim->handler = handler;
    take_over(claim);
    if (is_sampling) {
        signal_sampling = number;
        signal_mask_start();
    }
}

bool signal_host_has_handler(int number) {
    return has_handler(action_of(claim_of(number)));
}

// A thread that dies of the signal restores its default action, and only after it has begun to end
// the process. So the action is read first.
void signal_reclaim(void) {
    if (!signal_sampling)
        return;
    struct sigaction real = {0};
    signal_set_real_action(signal_sampling, NULL, &real);
    if (real.sa_sigaction != on_signal && !stop_is_ending())
        take_over(&claims[0]);
}

// A claim's handler stays listed, for a signal that has already arrived.
void signal_give_back(void) {
    for (struct claim *claim = claims; claim < claims + COUNT_OF(claims); claim++) {
        if (!claim->handler || (claim == claims && action_of(claim)->sa_handler != SIG_IGN))
            continue;
        struct sigaction real = {0};
        claim->is_given_back = true;
        signal_set_real_action(claim->number, NULL, &real);
        if (real.sa_sigaction == on_signal)
            signal_set_real_action(claim->number, action_of(claim), NULL);
    }
    signal_mask_make_real();
}

bool signal_swap_action(int number, const struct sigaction *action, struct sigaction *old) {
    struct claim *claim = local.in_shim ? NULL : find_claim(number);
    if (!claim)
        return false;
    struct sigaction before = *action_of(claim);
    if (action && !self_may_change_state()) {
        signal_set_real_action(number, action, NULL);
    } else if (action && action->sa_handler == SIG_IGN && !self_may_record()) {
        // It must outlast an exec, for which a passive hook can't prepare.
        claim->is_given_back = true;
        sigaction(number, action, NULL);
    } else if (action) {
        keep_action(claim, action);
        if (self_may_record())
            install(claim, NULL);
    }
    if (old)
        *old = before;
    return true;
}

// The kernel deletes our timers at exec, and discards their signals.
void signal_before_exec(void) {
    if (!self_is_active())
        return;
    signal_mask_make_real();
    fatal_signals_before_exec();
    for (const struct claim *claim = claims; claim < claims + COUNT_OF(claims); claim++)
        if (claim->handler && action_of(claim)->sa_handler == SIG_IGN)
            signal_set_real_action(claim->number, action_of(claim), NULL);
}

void signal_after_exec(void) {
    if (!self_is_active())
        return;
    for (struct claim *claim = claims; claim < claims + COUNT_OF(claims); claim++)
        if (claim->handler && action_of(claim)->sa_handler == SIG_IGN)
            install(claim, NULL);
    fatal_signals_after_exec();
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

// Naming our own thread is what lets a signal keep its sender. It still goes to the whole process.
void signal_send_again(int number, const siginfo_t *information, bool to_this_thread) {
    long process = KERNEL(getpid), thread = KERNEL(gettid);
    if (to_this_thread)
        KERNEL(rt_tgsigqueueinfo, process, thread, number, information);
    else
        KERNEL(rt_sigqueueinfo, thread, number, information);
}

static void call_handler(struct claim *claim, siginfo_t *information, ucontext_t *context) {
    struct sigaction action = *action_of(claim);
    if (action.sa_flags & SA_RESETHAND)
        keep_action(claim, &(struct sigaction){.sa_handler = SIG_DFL});
    uint64_t mask = bits_of(&context->uc_sigmask) | bits_of(&action.sa_mask);
    change_real_mask(SIG_SETMASK,
                     action.sa_flags & SA_NODEFER ? mask : mask | bit_of(claim->number));
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(claim->number, information, context);
    else
        action.sa_handler(claim->number);
    signal_mask_note_interruption(false);
}

void signal_pass_on(int number, siginfo_t *information, void *context) {
    struct claim *claim = claim_of(number);
    void (*handler)(int) = action_of(claim)->sa_handler;
    if (number == signal_sampling && signal_mask_hold_if_blocked(information, context))
        return;
    if (has_handler(action_of(claim)))
        call_handler(claim, information, context);
    else if (handler == SIG_DFL && number != SIGURG && number != SIGWINCH)
        fatal_signals_die(number, information, context);
}
