// The stand-in for signals that can kill the host: see signal_action.h.
//
// SIGSEGV and SIGBUS are always watched, to recover the faults of process/peek.h. The other fatal
// signals are watched only if something has to be done before the process dies. Where the host has
// a handler, the stand-in has that handler's mask and flags and jumps to it, leaving no frame.
#pragma once

#include "shim/process/signals/signal_bits.h"

__attribute__((visibility("hidden"))) signal_handler fatal_signals_stand_in;

// At load, before the first peek.
HOOK_SAFE void fatal_signals_start(void);

// At load: has `before_death` called when a signal is about to kill the process. It may be called
// on several threads at once, and the process dies when any of those calls returns.
HOOK_SAFE void fatal_signals_watch(signal_handler *before_death, bool (*is_in_abort)(void));

// If the user's queue of signals is full, the kernel sends SIGIO instead of a perf event's signal.
// From now on that does not kill the process.
SERVER_ONLY void fatal_signals_expect_overflow(void);

// From a handler: carries out a fatal default action. The process dies when the handler returns.
SIGNAL_SAFE void fatal_signals_die(int number, siginfo_t *information, void *context);

// If SIGABRT is blocked, the abort of musl and of glibc 2.41 takes our stand-in away before it lets
// the signal in. So this unblocks it, unless the host has a handler that would then run.
SIGNAL_SAFE void fatal_signals_before_abort(void);

HOOK_SAFE void fatal_signals_after_fork(void);

// The latest fault that this thread has passed to a handler of the host's, or zeros.
struct fatal_fault {
    int number, code;
    uintptr_t address, ip;
};
SIGNAL_SAFE struct fatal_fault fatal_signals_last_fault(void);
