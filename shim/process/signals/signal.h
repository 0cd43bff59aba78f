// Signals that are ours in the kernel, and still the host's as far as it can tell.
//
// The hooks keep what the host asks for and show it back. Our handlers pass on what is not theirs.
#pragma once

#include "shim/process/signals/signal_mask.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

typedef void signal_handler(int number, siginfo_t *information, void *context);

// The sampling signal, or 0.
extern int signal_sampling;

// There is room for one besides the sampling signal. The handler is never removed, since a signal
// may still be on its way.
HOOK_SAFE void signal_claim(int number, signal_handler *handler, bool is_sampling);

// Puts our handlers back if the host went around libc to replace them.
SERVER_ONLY void signal_reclaim(void);

// As we go passive: makes the host's actions real, and this thread's mask. The sampling signal's
// action stays ours unless the host ignores it, since a tick may be on its way.
HOOK_SAFE void signal_give_back(void);

// What sigaction does for a signal that we have claimed. False for any other.
SIGNAL_SAFE bool signal_swap_action(int number, const struct sigaction *action,
                                    struct sigaction *old);

// Before and after a call that starts another program, which must inherit what the host has set.
SIGNAL_SAFE void signal_before_exec(void);
SIGNAL_SAFE void signal_after_exec(void);

// The value that marks a signal as from our timer for `owner`, and the owner back, or NULL.
SIGNAL_SAFE union sigval signal_mark(void *owner);
SIGNAL_SAFE void *signal_owner(const siginfo_t *information);

// From one of our handlers: does what the signal would have done without us.
SIGNAL_SAFE void signal_pass_on(int number, siginfo_t *information, void *context);

// Queues a signal again, with its sender, for this thread or for the process.
SIGNAL_SAFE void signal_send_again(int number, const siginfo_t *information, bool to_this_thread);

// True if the host has set a handler for a signal that we have claimed.
SIGNAL_SAFE bool signal_host_has_handler(int number);

// sigaction, past our hook. Keeps errno.
SIGNAL_SAFE void signal_set_real_action(int number, const struct sigaction *action,
                                        struct sigaction *old);
