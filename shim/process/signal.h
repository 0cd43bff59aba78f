// Signals that are ours in the kernel, and still the host's as far as it can tell.
//
// The hooks keep what the host asks for and show it back. Our handlers pass on what is not theirs.
// The sampling signal also stays unblocked, whatever mask the host sets.
#pragma once

#include "shim/base/context.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

typedef void signal_handler(int number, siginfo_t *information, void *context);

// The sampling signal, or 0.
extern int signal_sampling;

// At load. The handler is never removed, since a signal may still be on its way.
HOOK_SAFE void signal_claim(int number, signal_handler *handler, bool is_sampling);

// Puts our handlers back if the host went around libc to replace them.
SERVER_ONLY void signal_reclaim(void);

// As we go passive: makes the host's actions real, and this thread's mask. The sampling signal's
// action stays ours unless the host ignores it, since a tick may be on its way.
HOOK_SAFE void signal_give_back(void);

// What sigaction does for a signal that we have claimed. False for any other.
SIGNAL_SAFE bool signal_swap_action(int number, const struct sigaction *action,
                                    struct sigaction *old);

// What sigprocmask does, through `change`, which is libc's or the system call. Masks are the
// kernel's 64 bits.
typedef int signal_mask_changer(int how, const sigset_t *set, sigset_t *old);
SIGNAL_SAFE int signal_change_mask(signal_mask_changer *change, int how, const sigset_t *set,
                                   sigset_t *old);

// In a new thread, or at load: unblocks the sampling signal, and goes on showing it as it was.
SIGNAL_SAFE void signal_open(void);

// True if the host has a handler for the sampling signal, or has been sent one of its own.
SIGNAL_SAFE bool signal_host_uses_it(void);

// Around a call that waits under `mask`, as ppoll does. A tick from before the call must not end
// it, and if a signal of the host's does, its handler must have run. The mask may be bad.
struct signal_masked_call {
    const sigset_t *mask; // NULL if there is nothing to do afterwards
    bool was_shut_out;
};
SIGNAL_SAFE struct signal_masked_call signal_before_masked_call(const sigset_t *mask);
SIGNAL_SAFE void signal_after_masked_call(struct signal_masked_call call, int result);

// Really blocks the sampling signal for a moment. If it gives true, call signal_let_in.
SIGNAL_SAFE bool signal_shut_out(void);
SIGNAL_SAFE void signal_let_in(void);

// Before and after a call that starts another program, which must inherit what the host has set.
SIGNAL_SAFE void signal_before_exec(void);
SIGNAL_SAFE void signal_after_exec(void);

// The value that marks a signal as from our timer for `owner`, and the owner back, or NULL.
SIGNAL_SAFE union sigval signal_mark(void *owner);
SIGNAL_SAFE void *signal_owner(const siginfo_t *information);

// From one of our handlers: does what the signal would have done without us. If the host has it
// blocked it is queued again, and this thread really blocks it from now on (local.signal_held).
SIGNAL_SAFE void signal_pass_on(int number, siginfo_t *information, void *context);

// The mask to give the kernel for a signalfd, and a note of the descriptor that it made.
SIGNAL_SAFE sigset_t signal_descriptor_mask(const sigset_t *wanted);
SIGNAL_SAFE void signal_note_descriptor(int descriptor, const sigset_t *wanted);
