// Keeps the sampling signal unblocked, whatever mask the host sets, and shows the host the mask
// that it asked for.
#pragma once

#include "shim/base/context.h"

#include <signal.h>
#include <stdbool.h>

// Once signal_sampling is set.
HOOK_SAFE void signal_mask_start(void);

// True on a kernel where a CPU timer can fire inside a system call, and so cut a wait short.
extern bool signal_ticks_interrupt;

// The mask for a call such as ppoll to wait under: on such a kernel, a copy with our signal added.
SIGNAL_SAFE const sigset_t *signal_mask_for_wait(const sigset_t *mask, sigset_t *copy);

// What sigprocmask does, through `change`, which is libc's or the system call. Masks are the
// kernel's 64 bits.
typedef int signal_mask_changer(int how, const sigset_t *set, sigset_t *old);
SIGNAL_SAFE int signal_mask_change(signal_mask_changer *change, int how, const sigset_t *set,
                                   sigset_t *old);

// In a new thread, or at load: unblocks the sampling signal, and goes on showing it as it was.
SIGNAL_SAFE void signal_mask_adopt(void);

// True if the host has a handler for the sampling signal, or has been sent one of its own.
SIGNAL_SAFE bool signal_host_uses_it(void);

// Around a call that waits under `mask`, as ppoll does. A tick from before the call must not end
// it, and if a signal of the host's does, its handler must have run. The mask may be bad.
struct signal_mask_wait {
    const sigset_t *mask; // NULL if there is nothing to do afterwards
    bool must_block_again;
};
SIGNAL_SAFE struct signal_mask_wait signal_mask_before_wait(const sigset_t *mask);
SIGNAL_SAFE void signal_mask_after_wait(struct signal_mask_wait call, int result);

// Really blocks the sampling signal for a moment. If it gives true, call signal_mask_unblock_ticks.
SIGNAL_SAFE bool signal_mask_block_ticks(void);
SIGNAL_SAFE void signal_mask_unblock_ticks(void);

// The mask to give the kernel for a signalfd, and a note of the descriptor that it made.
SIGNAL_SAFE sigset_t signal_mask_for_signalfd(const sigset_t *wanted);
SIGNAL_SAFE void signal_mask_note_signalfd(int descriptor, const sigset_t *wanted);

// Really blocks the signals that the host believes to be blocked.
SIGNAL_SAFE void signal_mask_make_real(void);

// From our handler, for a sampling signal that is the host's. If the host believes it blocked, it
// is queued again, this thread really blocks it from now on (local.signal_held), and this gives
// true.
SIGNAL_SAFE bool signal_mask_hold_if_blocked(const siginfo_t *information, ucontext_t *context);

// Says whether a system call has just failed with EINTR without any handler of the host's running.
SIGNAL_SAFE void signal_mask_note_interruption(bool by_our_handler);
