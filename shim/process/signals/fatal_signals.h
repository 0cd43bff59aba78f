// Our stand-in for the host's action on a signal that can kill it. The host sees no difference.
//
// It always stands in for SIGSEGV and SIGBUS, to recover the faults of process/peek.h. Once deaths
// are watched, it also stands in wherever the process can die: for a default action, for the
// handler of a fault, and for a handler that resets itself or that abort calls. It has the host's
// own mask and flags, and jumps to the host's handler, so that runs as it would have.
#pragma once

#include "shim/process/signals/signal.h"

// At load, before anything is peeked at.
HOOK_SAFE void fatal_signals_start(void);

// At load. `before_death` may be called on several threads at once, and the process dies when any
// of those calls returns.
HOOK_SAFE void fatal_signals_watch(signal_handler *before_death, bool (*is_in_abort)(void));

// If the user's queue of signals is full, the kernel sends SIGIO in place of a perf event's signal.
// From now on that does not kill the process.
SERVER_ONLY void fatal_signals_expect_overflow(void);

// What sigaction does for an action that needs the stand-in. False for any other, which the caller
// is to set itself, and then give what it got back to fatal_signals_show.
SIGNAL_SAFE bool fatal_signals_swap_action(int number, const struct sigaction *action,
                                           struct sigaction *old);
SIGNAL_SAFE void fatal_signals_show(int number, struct sigaction *old);

// From a handler: the default action of a signal that kills. It takes effect as that returns.
SIGNAL_SAFE void fatal_signals_die(int number, siginfo_t *information, void *context);

// Around a call that starts another program, which inherits the signals that the host ignores.
SIGNAL_SAFE void fatal_signals_before_exec(void);
SIGNAL_SAFE void fatal_signals_after_exec(void);

// Makes the host's actions real again, for good.
HOOK_SAFE void fatal_signals_give_back(void);

HOOK_SAFE void fatal_signals_after_fork(void);

// The latest fault that this thread has passed to a handler of the host's, or zeros.
struct fatal_fault {
    int number, code;
    uintptr_t address, ip;
};
SIGNAL_SAFE struct fatal_fault fatal_signals_last_fault(void);
