// Lets us act just before a signal kills the process, without the host seeing any difference.
//
// Our handler is installed only while the host's action is the default one. A handler of the host's
// is left alone, unless the process can die straight after it: one that resets itself, or that
// abort calls.
#pragma once

#include "shim/process/signal.h"

// At load. `before_death` may be called on several threads at once, and the process dies when any
// of those calls returns.
HOOK_SAFE void fatal_signals_start(signal_handler *before_death, bool (*is_in_abort)(void));

// If the user's queue of signals is full, the kernel sends SIGIO in place of a perf event's signal.
// From now on that does not kill the process.
SERVER_ONLY void fatal_signals_expect_overflow(void);

// After the host has asked for or changed a signal's action: turns `old`, which may be NULL, into
// what the host had set, and takes the new action over if need be.
SIGNAL_SAFE void fatal_signals_show(int number, struct sigaction *old);
SIGNAL_SAFE void fatal_signals_take_over(int number);

// Makes the host's actions real again, for good.
HOOK_SAFE void fatal_signals_give_back(void);

HOOK_SAFE void fatal_signals_after_fork(void);

struct fatal_signal {
    int number;
    bool is_crash;
    const char *name, *meaning;
};

// NULL for a signal that we leave alone.
SIGNAL_SAFE const struct fatal_signal *fatal_signals_find(int number);
