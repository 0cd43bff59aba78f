#include "shim/process/fatal_signals.h"

#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/process/signal_bits.h"
#include <stdatomic.h>

static const struct fatal_signal signals[] = {
    {SIGTERM, false, "SIGTERM", "termination"},
    {SIGINT, false, "SIGINT", "interrupt"},
    {SIGHUP, false, "SIGHUP", "hangup"},
    {SIGSEGV, true, "SIGSEGV", "segmentation violation"},
    {SIGBUS, true, "SIGBUS", "bus error"},
    {SIGABRT, true, "SIGABRT", "abort"},
    {SIGFPE, true, "SIGFPE", "floating-point exception"},
    {SIGILL, true, "SIGILL", "illegal instruction"},
    {SIGIO, false, "SIGIO", "i/o possible"},
};

// What the host set, while one of our two handlers stands in for it.
static struct {
    struct sigaction action;
    _Atomic bool has_run; // of a handler that resets itself
} hosts[COUNT_OF(signals)];

static signal_handler *_Atomic before_death;
static _Atomic bool expects_overflow;
static bool (*is_in_abort)(void);

static signal_handler on_fatal_signal, run_host_handler;

static bool is_watched(int number) {
    return number == SIGIO ? expects_overflow : before_death != NULL;
}

const struct fatal_signal *fatal_signals_find(int number) {
    for (size_t i = 0; is_watched(number) && i < COUNT_OF(signals); i++)
        if (signals[i].number == number)
            return &signals[i];
    return NULL;
}

static size_t place_of(int number) {
    size_t place = 0;
    while (signals[place].number != number)
        place++;
    return place;
}

static bool is_ours(const struct sigaction *action) {
    return action->sa_sigaction == on_fatal_signal || action->sa_sigaction == run_host_handler;
}

// The kernel drops a signal that is sent to process 1 and has the default action.
static bool is_immune(const siginfo_t *information) {
    return information->si_code <= 0 && KERNEL(getpid) == 1;
}

// The signal is queued again and arrives as this returns, so the core dump has no frame of ours.
static void on_fatal_signal(int number, siginfo_t *information, void *context) {
    signal_handler *act = before_death;
    if (is_immune(information) || (number == SIGIO && information->si_code == SI_KERNEL))
        return;
    if (act && self_is_ours())
        act(number, information, context);
    signal_set_real_action(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t *mask = &((ucontext_t *)context)->uc_sigmask;
    set_bits(mask, bits_of(mask) & ~bit_of(number));
    signal_send_again(number, information, true);
}

static void run_host_handler(int number, siginfo_t *information, void *context) {
    size_t place = place_of(number);
    struct sigaction action = hosts[place].action;
    if (action.sa_flags & SA_RESETHAND) {
        if (self_is_ours() && atomic_exchange(&hosts[place].has_run, true))
            return on_fatal_signal(number, information, context);
        struct sigaction reset = action;
        reset.sa_handler = SIG_DFL;
        signal_set_real_action(number, &reset, NULL);
        fatal_signals_take_over(number);
    }
    if (action.sa_handler == SIG_DFL)
        return on_fatal_signal(number, information, context);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, information, context);
    else
        action.sa_handler(number);
    // abort now restores the default action, where no hook sees it, and raises the signal again.
    signal_handler *act = before_death;
    if (number == SIGABRT && act && self_is_ours() && !is_immune(information) && is_in_abort())
        act(number, information, context);
}

// False if the action is to be left as it is.
static bool choose_stand_in(const struct fatal_signal *fatal, struct sigaction *action) {
    if (action->sa_handler == SIG_DFL) {
        *action = (struct sigaction){.sa_sigaction = on_fatal_signal,
                                     .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
        set_bits(&action->sa_mask, UINT64_MAX);
        return fatal->is_crash || self.id != 1;
    }
    bool may_precede_death = (action->sa_flags & SA_RESETHAND) || fatal->number == SIGABRT;
    if (action->sa_handler == SIG_IGN || is_ours(action) || !may_precede_death)
        return false;
    action->sa_sigaction = run_host_handler;
    action->sa_flags = (int)((unsigned)action->sa_flags & ~SA_RESETHAND) | SA_SIGINFO;
    return true;
}

void fatal_signals_take_over(int number) {
    const struct fatal_signal *fatal = fatal_signals_find(number);
    if (!fatal || !self_may_record() || !self_may_change_state())
        return;
    struct sigaction real = {0}, replaced = {0};
    signal_set_real_action(number, NULL, &real);
    struct sigaction stand_in = real;
    if (!choose_stand_in(fatal, &stand_in))
        return;
    hosts[fatal - signals].action = real;
    hosts[fatal - signals].has_run = false;
    signal_set_real_action(number, &stand_in, &replaced);
    // Another thread has set an action meanwhile, and that one must stand.
    if (replaced.sa_handler != real.sa_handler)
        signal_set_real_action(number, &replaced, NULL);
}

void fatal_signals_show(int number, struct sigaction *old) {
    if (old && is_ours(old))
        *old = hosts[place_of(number)].action;
}

static void give_back(size_t place) {
    struct sigaction real = {0};
    signal_set_real_action(signals[place].number, NULL, &real);
    if (is_ours(&real))
        signal_set_real_action(signals[place].number, &hosts[place].action, NULL);
}

void fatal_signals_give_back(void) {
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (is_watched(signals[i].number))
            give_back(i);
    before_death = NULL;
    expects_overflow = false;
}

void fatal_signals_expect_overflow(void) {
    expects_overflow = signal_sampling != SIGIO;
    fatal_signals_take_over(SIGIO);
}

static bool was_process_1;

void fatal_signals_start(signal_handler *act, bool (*detects_abort)(void)) {
    is_in_abort = detects_abort;
    before_death = act;
    was_process_1 = self.id == 1;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        fatal_signals_take_over(signals[i].number);
}

void fatal_signals_after_fork(void) {
    if (!before_death || was_process_1 == (self.id == 1))
        return;
    was_process_1 = self.id == 1;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        give_back(i);
        fatal_signals_take_over(signals[i].number);
    }
}
