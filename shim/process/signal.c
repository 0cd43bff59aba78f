// Whether the host thinks the sampling signal blocked is not stored. Programs nearly always treat
// all the signals that they don't use alike, so it is read from the real state of a neighbouring
// signal, and only a difference between the two is kept. That way it follows siglongjmp, the return
// from a handler, vfork and new threads, none of which tell us.
#include "shim/process/signal.h"

#include "shim/base/local.h"
#include "shim/base/probe.h"
#include "shim/process/self.h"
#include "shim/process/threads.h"

#include <errno.h>
#include <string.h>

// A thread's record is aligned to a page, so a host's own timer is very unlikely to look like this.
#define MARK UINT64_C(0x5a70000000000c3d)
#define MARK_MASK UINT64_C(0xffff000000000fff)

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
static uint64_t sampling_bit, neighbour_bit;

// A signalfd gets the sampling signal only once the host has been sent one of its own.
static _Atomic bool host_is_sent_it;
static struct {
    _Atomic int number; // plus 1
    uint64_t mask;
} descriptors[8];

// Our handler ran as a system call returned EINTR, and did not call the host's.
static THREAD_LOCAL volatile bool took_interruption;

// On both processors, by DWARF's numbering.
enum { RESULT_REGISTER = 0 };

static uint64_t bit_of(int number) {
    return UINT64_C(1) << (number - 1);
}

static uint64_t bits_of(const sigset_t *set) {
    uint64_t bits;
    memcpy(&bits, set, sizeof bits);
    return bits;
}

static void set_bits(sigset_t *set, uint64_t bits) {
    memcpy(set, &bits, sizeof bits);
}

static uint64_t change_real_mask(int how, uint64_t bits) {
    uint64_t old = 0;
    KERNEL(rt_sigprocmask, how, &bits, &old, sizeof bits);
    return old;
}

static bool differs(uint64_t mask) {
    return !(mask & sampling_bit) != !(mask & neighbour_bit);
}

// The mask as the host believes it to be.
static uint64_t shown(uint64_t real) {
    bool blocked = !!(real & neighbour_bit) != local.signal_differs;
    return blocked ? real | sampling_bit : real & ~sampling_bit;
}

// False in a child of vfork, whose memory is its parent's.
static bool may_change_state(void) {
    return !self_is_active() || self_is_ours();
}

static struct claim *find_claim(int number) {
    for (size_t i = 0; i < COUNT_OF(claims); i++)
        if (claims[i].handler && claims[i].number == number && !claims[i].is_given_back)
            return &claims[i];
    return NULL;
}

static const struct sigaction *action_of(const struct claim *claim) {
    return &claim->actions[claim->current % VERSIONS];
}

static bool has_handler(const struct sigaction *action) {
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void keep_action(struct claim *claim, const struct sigaction *action) {
    unsigned version = ++claim->next;
    claim->actions[version % VERSIONS] = *action;
    claim->current = version;
}

static void set_real_action(int number, const struct sigaction *action, struct sigaction *old) {
    int host_errno = errno;
    struct local_outside outside = local_enter();
    sigaction(number, action, old);
    local_leave(outside);
    errno = host_errno;
}

static void on_signal(int number, siginfo_t *information, void *context) {
    if (arch_dwarf_register(context, RESULT_REGISTER) == (uintptr_t)-EINTR)
        took_interruption = true;
    claims[number != claims[0].number].handler(number, information, context);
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
    set_real_action(claim->number, &ours, old);
}

static void take_over(struct claim *claim) {
    struct sigaction old = {0};
    install(claim, &old);
    if (old.sa_sigaction != on_signal)
        keep_action(claim, &old);
}

void signal_claim(int number, signal_handler *handler, bool is_sampling) {
    struct claim *claim = &claims[!is_sampling];
    claim->number = number;
    claim->handler = handler;
    take_over(claim);
    if (is_sampling) {
        sampling_bit = bit_of(number);
        neighbour_bit = bit_of(number == SIGRTMAX - 6 ? SIGRTMAX - 7 : SIGRTMAX - 6);
        signal_sampling = number;
    }
}

void signal_reclaim(void) {
    if (signal_sampling)
        take_over(&claims[0]);
}

static void block_if_shown_so(void) {
    if (signal_sampling && (shown(change_real_mask(SIG_BLOCK, 0)) & sampling_bit))
        signal_shut_out();
}

// A claim's handler stays listed, for a signal that has already arrived.
void signal_give_back(void) {
    for (struct claim *claim = claims; claim < claims + COUNT_OF(claims); claim++) {
        if (!claim->handler || (claim == claims && action_of(claim)->sa_handler != SIG_IGN))
            continue;
        struct sigaction real = {0};
        claim->is_given_back = true;
        set_real_action(claim->number, NULL, &real);
        if (real.sa_sigaction == on_signal)
            set_real_action(claim->number, action_of(claim), NULL);
    }
    block_if_shown_so();
}

bool signal_swap_action(int number, const struct sigaction *action, struct sigaction *old) {
    struct claim *claim = local.in_shim ? NULL : find_claim(number);
    if (!claim)
        return false;
    struct sigaction before = *action_of(claim);
    if (action && !may_change_state()) {
        set_real_action(number, action, NULL);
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

static bool is_pending(void) {
    uint64_t pending = 0;
    KERNEL(rt_sigpending, &pending, sizeof pending);
    return pending & sampling_bit;
}

static void stop_holding(void) {
    local.signal_held = false;
    if (local.thread)
        local.thread->is_deaf = false;
    change_real_mask(SIG_UNBLOCK, sampling_bit);
}

static uint64_t applied(int how, uint64_t before, uint64_t given) {
    return how == SIG_SETMASK ? given : how == SIG_BLOCK ? before | given : before & ~given;
}

// Singling out one of the two signals is rare, so it may take a second call. The difference is
// noted before the change, since unblocking delivers a pending signal at once.
static void note_difference(signal_mask_changer *change, int how, uint64_t given) {
    bool touches = how == SIG_SETMASK || (given & (sampling_bit | neighbour_bit));
    if (!touches || (!differs(given) && !local.signal_differs))
        return;
    sigset_t real = {0};
    change(SIG_BLOCK, NULL, &real);
    bool now_differs = differs(applied(how, shown(bits_of(&real)), given));
    if (now_differs != local.signal_differs && may_change_state())
        local.signal_differs = now_differs;
}

int signal_change_mask(signal_mask_changer *change, int how, const sigset_t *set, sigset_t *old) {
    // Signals are blocked already. libc would reopen its own, to cancel this thread or to kill
    // ours.
    if (local.in_shim) {
        if (old)
            set_bits(old, UINT64_MAX);
        return 0;
    }
    if (!signal_sampling || (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK))
        return change(how, set, old);
    bool differed = local.signal_differs;
    sigset_t given = {0};
    if (set) {
        uint64_t bits = bits_of(set);
        note_difference(change, how, bits);
        bool keeps_holding = local.signal_held && how == SIG_SETMASK;
        bool is_as_given = how == SIG_UNBLOCK || keeps_holding || !self_may_record();
        set_bits(&given, is_as_given ? bits : bits & ~sampling_bit);
    }
    int result = change(how, set ? &given : NULL, old);
    if (result == 0 && old) {
        // If it is really blocked and we are not holding it, one of the host's handlers is running.
        uint64_t real = local.signal_held ? bits_of(old) & ~sampling_bit : bits_of(old);
        set_bits(old, !!(real & neighbour_bit) != differed ? real | sampling_bit : real);
    }
    if (unlikely(local.signal_held) && self_is_ours() && !is_pending())
        stop_holding();
    return result;
}

void signal_open(void) {
    if (!signal_sampling || !self_may_record())
        return;
    uint64_t real = change_real_mask(SIG_BLOCK, 0);
    if (!(real & sampling_bit))
        return;
    if (!local.signal_held && may_change_state())
        local.signal_differs = differs(real);
    if (!local.signal_held || !is_pending())
        stop_holding();
}

bool signal_host_uses_it(void) {
    return host_is_sent_it || has_handler(action_of(&claims[0]));
}

bool signal_shut_out(void) {
    return !(change_real_mask(SIG_BLOCK, sampling_bit) & sampling_bit);
}

void signal_let_in(void) {
    change_real_mask(SIG_UNBLOCK, sampling_bit);
}

static bool lets_it_in(const sigset_t *mask) {
    uint64_t bits;
    return probe_read(&(struct probe){0}, (uintptr_t)mask, &bits, sizeof bits) &&
           !(bits & sampling_bit);
}

// A handler's mask really blocks the signal, so a tick may be pending. Opening it takes that tick
// now, while one of the host's own is held for the call to find. Only a signal that is shown as
// blocked gets held, so otherwise a host that uses it keeps it shut: it must not miss its own.
struct signal_masked_call signal_before_masked_call(const sigset_t *mask) {
    if (!signal_sampling || !self_is_active())
        return (struct signal_masked_call){0};
    uint64_t real = local.signal_held ? 0 : change_real_mask(SIG_BLOCK, 0);
    bool may_open = (shown(real) & sampling_bit) || !signal_host_uses_it();
    bool is_shut_out = (real & sampling_bit) && may_open && lets_it_in(mask);
    if (is_shut_out)
        signal_let_in();
    took_interruption = false;
    return (struct signal_masked_call){mask, is_shut_out};
}

// The call's mask lasts only until the first handler returns. If that was ours, the host's signal
// is still pending: a tick overtook it, or we held it. The same mask for an instant delivers it.
void signal_after_masked_call(struct signal_masked_call call, int result) {
    if (!call.mask || !self_is_active())
        return;
    int host_errno = errno;
    while (result < 0 && host_errno == EINTR && took_interruption) {
        took_interruption = false;
        KERNEL(ppoll, NULL, 0, &(struct timespec){0}, call.mask, sizeof(uint64_t));
    }
    if (unlikely(local.signal_held))
        signal_open();
    if (call.was_shut_out)
        signal_shut_out();
    errno = host_errno;
}

// The kernel deletes our timers at exec, and discards their signals.
void signal_before_exec(void) {
    if (!self_is_active())
        return;
    block_if_shown_so();
    for (const struct claim *claim = claims; claim < claims + COUNT_OF(claims); claim++)
        if (claim->handler && action_of(claim)->sa_handler == SIG_IGN)
            set_real_action(claim->number, action_of(claim), NULL);
}

void signal_after_exec(void) {
    if (!self_is_active())
        return;
    for (struct claim *claim = claims; claim < claims + COUNT_OF(claims); claim++)
        if (claim->handler && action_of(claim)->sa_handler == SIG_IGN)
            install(claim, NULL);
    signal_open();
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
static void send_again(int number, const siginfo_t *information, bool to_this_thread) {
    long process = KERNEL(getpid), thread = KERNEL(gettid);
    if (to_this_thread)
        KERNEL(rt_tgsigqueueinfo, process, thread, number, information);
    else
        KERNEL(rt_sigqueueinfo, thread, number, information);
}

static void hold(const siginfo_t *information, ucontext_t *context) {
    set_bits(&context->uc_sigmask, bits_of(&context->uc_sigmask) | sampling_bit);
    local.signal_held = true;
    if (!atomic_exchange(&host_is_sent_it, true))
        for (size_t i = 0; i < COUNT_OF(descriptors); i++)
            if (descriptors[i].number)
                KERNEL(signalfd4, descriptors[i].number - 1, &descriptors[i].mask, sizeof(uint64_t),
                       0);
    send_again(signal_sampling, information, information->si_code == SI_TKILL);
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
    took_interruption = false;
}

void signal_pass_on(int number, siginfo_t *information, void *context) {
    struct claim *claim = &claims[number != claims[0].number];
    void (*handler)(int) = action_of(claim)->sa_handler;
    // If it is really blocked there and came anyway, a call such as sigsuspend let it in.
    uint64_t real = bits_of(&((ucontext_t *)context)->uc_sigmask);
    if (number == signal_sampling && !(real & sampling_bit) && (shown(real) & sampling_bit)) {
        hold(information, context);
    } else if (has_handler(action_of(claim))) {
        call_handler(claim, information, context);
    } else if (handler == SIG_DFL && number != SIGURG && number != SIGWINCH) {
        set_real_action(number, action_of(claim), NULL);
        send_again(number, information, true);
        change_real_mask(SIG_UNBLOCK, bit_of(number));
    }
}

sigset_t signal_descriptor_mask(const sigset_t *wanted) {
    sigset_t mask = {0};
    set_bits(&mask, host_is_sent_it ? bits_of(wanted) : bits_of(wanted) & ~sampling_bit);
    return mask;
}

void signal_note_descriptor(int descriptor, const sigset_t *wanted) {
    size_t place = 0;
    for (size_t i = 0; i < COUNT_OF(descriptors); i++) {
        if (descriptors[i].number == descriptor + 1)
            descriptors[i].number = 0;
        if (descriptors[i].number == 0)
            place = i;
    }
    if (bits_of(wanted) & sampling_bit) {
        descriptors[place].mask = bits_of(wanted);
        descriptors[place].number = descriptor + 1;
    }
}
