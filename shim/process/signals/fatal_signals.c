#include "shim/process/signals/fatal_signals.h"

#include "shim/base/libc.h"
#include "shim/process/gate.h"
#include "shim/process/peek.h"
#include "shim/process/self.h"
#include "shim/process/signals/fault_mask.h"
#include "shim/process/signals/signal_bits.h"

#include <stdatomic.h>

enum { LAST_SIGNAL = 64 };
#define PEEK_FAULTS (bit_of(SIGSEGV) | bit_of(SIGBUS))

// The flags that the stand-in may have where the host's action has not, or the reverse.
#define OWN_FLAGS (SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_RESETHAND | SIGNAL_HAS_RESTORER)

// What the host set, while the stand-in is there.
static struct host_action {
    void *_Atomic handler;
    unsigned flags;
    uint64_t mask;
} hosts[LAST_SIGNAL + 1];

static signal_handler *_Atomic before_death;
static bool (*is_in_abort)(void);
static _Atomic bool is_started, expects_overflow;
static THREAD_LOCAL struct fatal_fault last_fault;

// The faults that we keep out of. Code that set a handler past our hooks may call the stand-in as
// its predecessor, so that must go on meaning the same action. And a library that follows ours, as
// libjsig may, decides for itself which of the actions that pass through it are real.
static _Atomic uint64_t yielded;

__attribute__((visibility("hidden"))) signal_handler fatal_signals_stand_in;
ARCH_DISPATCH(fatal_signals_stand_in, choose_handler);

static bool kills_by_default(int number) {
    uint64_t others = bit_of(SIGKILL) | bit_of(SIGSTOP) | bit_of(SIGTSTP) | bit_of(SIGTTIN) |
                      bit_of(SIGTTOU) | bit_of(SIGCONT) | bit_of(SIGCHLD) | bit_of(SIGURG) |
                      bit_of(SIGWINCH);
    return !(bit_of(number) & others) && (number < LIBC_PRIVATE_SIGNAL || number >= LIBC_FIRST_RT);
}

// Process 1 dies only of a fault, and can't send itself one. So we leave alone those that don't
// come again when the instruction is retried.
static bool is_watched(int number) {
    if (number < 1 || number > LAST_SIGNAL || yielded & bit_of(number))
        return false;
    if (bit_of(number) & PEEK_FAULTS)
        return is_started;
    if (self.id == 1 && number != SIGFPE && number != SIGILL)
        return false;
    return before_death ? kills_by_default(number) : number == SIGIO && expects_overflow;
}

static bool is_immune(int number, const siginfo_t *information) {
    return !signal_is_fault(number, information) && KERNEL(getpid) == 1;
}

static bool is_ours(const struct sigaction *action) {
    return action->sa_sigaction == fatal_signals_stand_in;
}

static bool needs_stand_in(int number, const struct sigaction *action) {
    if (!is_watched(number) || is_ours(action))
        return false;
    if (!has_handler(action))
        return action->sa_handler == SIG_DFL || bit_of(number) & PEEK_FAULTS;
    return bit_of(number) & SIGNAL_FAULTS || action->sa_flags & SA_RESETHAND || number == SIGABRT;
}

// A handler runs with its mask and its own signal blocked. An ignored fault has no stand-in during
// a spawn.
static void note_handler(int number, const struct sigaction *action) {
    if (number < 1 || number > LAST_SIGNAL || is_ours(action))
        return;
    if (has_handler(action))
        peek_note_mask(bits_of(&action->sa_mask) | bit_of(number));
    else if (action->sa_handler == SIG_IGN)
        peek_note_mask(bit_of(number));
}

static void show(const struct host_action *host, struct sigaction *old) {
    if (!old || !is_ours(old))
        return;
    unsigned flags = (unsigned)old->sa_flags;
    old->sa_sigaction = (signal_handler *)host->handler;
    old->sa_flags = (int)((flags & ~OWN_FLAGS) | (host->flags & OWN_FLAGS));
    if (!(flags & SIGNAL_HAS_RESTORER))
        old->sa_flags &= ~SIGNAL_HAS_RESTORER;
    set_bits(&old->sa_mask, host->mask);
}

void fatal_signals_show(int number, struct sigaction *old) {
    if (number >= 1 && number <= LAST_SIGNAL)
        show(&hosts[number], old);
}

// The host's action is never the real one, even for a moment, since a peek may be about to fault.
static void stand_in_for(int number, const struct sigaction *action, unsigned libcs_flags,
                         struct sigaction *old) {
    struct host_action *host = &hosts[number], before = {host->handler, host->flags, host->mask};
    struct sigaction stand_in = *action;
    host->flags = (unsigned)action->sa_flags | libcs_flags;
    host->mask = bits_of(&action->sa_mask) & ~(bit_of(SIGKILL) | bit_of(SIGSTOP));
    host->handler = (void *)action->sa_sigaction;
    if (!has_handler(action)) {
        stand_in.sa_flags = SA_ONSTACK | SA_RESTART;
        set_bits(&stand_in.sa_mask, UINT64_MAX);
    }
    stand_in.sa_sigaction = fatal_signals_stand_in;
    stand_in.sa_flags = (int)((unsigned)stand_in.sa_flags & ~SA_RESETHAND) | SA_SIGINFO;
    signal_set_real_action(number, &stand_in, old);
    show(&before, old);
}

bool fatal_signals_swap_action(int number, const struct sigaction *action, struct sigaction *old) {
    if (action)
        note_handler(number, action);
    if (!action || !needs_stand_in(number, action) || !self_may_record() ||
        !self_may_change_state())
        return false;
    struct sigaction real = {0};
    if (bit_of(number) & SIGNAL_FAULTS)
        signal_set_real_action(number, NULL, &real);
    if (has_handler(&real) && !is_ours(&real)) {
        yielded |= bit_of(number);
        return false;
    }
    stand_in_for(number, action, SIGNAL_HAS_RESTORER, old);
    return true;
}

static void take_over(int number) {
    struct sigaction real = {0}, replaced = {0};
    if (!is_watched(number))
        return;
    signal_set_real_action(number, NULL, &real);
    note_handler(number, &real);
    if (!needs_stand_in(number, &real))
        return;
    stand_in_for(number, &real, 0, &replaced);
    // Another thread has set an action meanwhile, and that one must stand.
    if (replaced.sa_handler != real.sa_handler &&
        !fatal_signals_swap_action(number, &replaced, NULL))
        signal_set_real_action(number, &replaced, NULL);
}

static void give_back(int number) {
    struct sigaction real = {0};
    signal_set_real_action(number, NULL, &real);
    if (is_ours(&real)) {
        show(&hosts[number], &real);
        signal_set_real_action(number, &real, NULL);
    }
}

// The signal arrives again as the handler returns, so the core dump has no frame of ours here.
void fatal_signals_die(int number, siginfo_t *information, void *context) {
    signal_handler *act = before_death;
    if (is_immune(number, information) ||
        (number == SIGIO && expects_overflow && information->si_code == SI_KERNEL))
        return;
    change_real_mask(SIG_BLOCK, UINT64_MAX);
    if (act && self_is_ours())
        act(number, information, context);
    signal_set_real_action(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t *mask = &((ucontext_t *)context)->uc_sigmask;
    // No handler may run for a signal that came while we acted.
    set_bits(mask, (act ? UINT64_MAX : bits_of(mask)) & ~bit_of(number));
    // The kernel logs a fault only if the instruction itself raises it.
    if (!act && signal_is_fault(number, information) && arch_will_fault_again(context, information))
        return;
    // A full queue refuses a real-time signal of any other kind.
    if (number >= LIBC_FIRST_RT)
        information->si_code = SI_USER;
    signal_send_again(number, information, true);
}

static void do_nothing(int number, siginfo_t *information, void *context) {
    (void)number, (void)information, (void)context;
}

// Of threads that take the signal at once, only one gets the handler.
static COLD void *reset_handler(int number) {
    struct host_action *host = &hosts[number];
    struct sigaction reset = {.sa_handler = SIG_DFL, .sa_flags = (int)host->flags};
    set_bits(&reset.sa_mask, host->mask);
    void *handler = self_is_ours() ? atomic_exchange(&host->handler, SIG_DFL) : host->handler;
    if (!fatal_signals_swap_action(number, &reset, NULL))
        signal_set_real_action(number, &reset, NULL);
    return handler;
}

// A handler that takes only the number ignores the other two arguments.
SIGNAL_SAFE __attribute__((used)) signal_handler *choose_handler(int number, siginfo_t *information,
                                                                 ucontext_t *context);
signal_handler *choose_handler(int number, siginfo_t *information, ucontext_t *context) {
    if ((number == SIGSEGV || number == SIGBUS) && peek_takes_signal(number, information, context))
        return do_nothing;
    // A fault kills even if its signal is blocked or ignored.
    bool is_fault = signal_is_fault(number, information);
    if (fault_mask_hides(number, context))
        return is_fault ? fatal_signals_die : fault_mask_hold;
    void *handler = hosts[number].handler;
    if (handler == SIG_IGN)
        return is_fault ? fatal_signals_die : do_nothing;
    if (handler != SIG_DFL && hosts[number].flags & SA_RESETHAND)
        handler = reset_handler(number);
    if (handler == SIG_DFL)
        return fatal_signals_die;
    if (is_fault && before_death)
        last_fault =
            (struct fatal_fault){number, information->si_code, (uintptr_t)information->si_addr,
                                 arch_registers_of(context).ip};
    if (number != SIGABRT)
        return (signal_handler *)handler;
    // Once the handler returns, abort restores the default action where no hook sees it.
    ((signal_handler *)handler)(number, information, context);
    return self_is_ours() && is_in_abort() ? fatal_signals_die : do_nothing;
}

struct fatal_fault fatal_signals_last_fault(void) {
    return last_fault;
}

static void each_signal(uint64_t numbers, void (*visit)(int number)) {
    for (int number = 1; number <= LAST_SIGNAL; number++)
        if (numbers & bit_of(number))
            visit(number);
}

static void give_back_if_ignored(int number) {
    if (hosts[number].handler == SIG_IGN)
        give_back(number);
}

// A child of vfork has actions of its own, so the parent's peeks are safe from it.
static THREAD_LOCAL bool has_closed_gate;

void fatal_signals_before_exec(void) {
    if (hosts[SIGSEGV].handler != SIG_IGN && hosts[SIGBUS].handler != SIG_IGN)
        return;
    if (self_is_ours() && !has_closed_gate) {
        has_closed_gate = true;
        gate_close(GATE_SPAWN);
    }
    each_signal(PEEK_FAULTS, give_back_if_ignored);
}

void fatal_signals_after_exec(void) {
    if (!has_closed_gate)
        return;
    each_signal(PEEK_FAULTS, take_over);
    has_closed_gate = false;
    gate_open(GATE_SPAWN);
}

static void give_back_if_watched(int number) {
    if (is_watched(number) || yielded & bit_of(number))
        give_back(number);
}

void fatal_signals_give_back(void) {
    each_signal(UINT64_MAX, give_back_if_watched);
    before_death = NULL;
    is_started = expects_overflow = false;
}

void fatal_signals_expect_overflow(void) {
    expects_overflow = signal_sampling != SIGIO;
    take_over(SIGIO);
}

void fatal_signals_start(void) {
    void *libcs_own = libc_next("__sigaction");
    if (libcs_own && libcs_own != libc_next("sigaction"))
        yielded = SIGNAL_FAULTS;
    is_started = true;
    each_signal(UINT64_MAX, take_over);
    peek_start(fatal_signals_stand_in);
}

static bool was_process_1;

static void watch(void) {
    was_process_1 = self.id == 1;
    each_signal(UINT64_MAX, take_over);
    fault_mask_start(SIGNAL_FAULTS & ~yielded & ~bit_of(SIGSYS) &
                     ~(was_process_1 ? bit_of(SIGTRAP) : 0));
}

void fatal_signals_watch(signal_handler *act, bool (*detects_abort)(void)) {
    is_in_abort = detects_abort;
    before_death = act;
    watch();
}

void fatal_signals_after_fork(void) {
    if (!before_death || was_process_1 == (self.id == 1))
        return;
    each_signal(UINT64_MAX, give_back);
    watch();
}
