// Keeps the sampling signal unblocked, whatever mask the host sets, so that threads which block
// every signal are still sampled. The host is shown the mask that it asked for. The "real" mask is
// the one that the kernel has.
#pragma once

#include "shim/base/context.h"

#include <signal.h>
#include <stdbool.h>

// At load, once signal_sampling is set.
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

// For a mask that was set where no hook saw it, as a new thread's is: unblocks the sampling signal,
// and goes on showing it to the host as it was.
SIGNAL_SAFE void signal_mask_adopt(void);

// True if the host has a handler for the sampling signal, or has been sent one of its own.
SIGNAL_SAFE bool signal_host_uses_it(void);

// Says that the host has a timer which sends the sampling signal. If it also has a handler, its
// blocks are real from now on. Such a host switches between green threads where no hook sees the
// mask change, and only the kernel knows which thread a timer's signal is for.
SIGNAL_SAFE void signal_mask_note_host_timer(void);
SIGNAL_SAFE bool signal_host_has_timer(void);

// Around a call that waits under `mask`, as ppoll does. The host takes EINTR to mean that one of
// its handlers has run, and these keep that true when a tick is pending too. `mask` may be a bad
// pointer.
struct signal_mask_wait {
    const sigset_t *mask; // NULL if there is nothing to do afterwards
    bool must_block_again;
};
SIGNAL_SAFE struct signal_mask_wait signal_mask_before_wait(const sigset_t *mask);
SIGNAL_SAFE void signal_mask_after_wait(struct signal_mask_wait call, int result);

// Really blocks the sampling signal. True if it was unblocked, and the caller must then unblock it.
SIGNAL_SAFE bool signal_mask_block_ticks(void);
SIGNAL_SAFE void signal_mask_unblock_ticks(void);

// A signalfd must not read ticks. The first gives the mask to create it with. The second remembers
// it, so that the sampling signal can be added if the host is ever sent one of its own.
SIGNAL_SAFE sigset_t signal_mask_for_signalfd(const sigset_t *wanted);
SIGNAL_SAFE void signal_mask_note_signalfd(int descriptor, const sigset_t *wanted);

// Really blocks the signals that the host believes to be blocked, as for an exec.
SIGNAL_SAFE void signal_mask_make_real(void);

// From our handler, for a sampling signal that is not a tick. If the host believes it blocked, it
// must stay pending. So it is queued again, this thread really blocks it until the host has taken
// it (local.signal_held), and the result is true.
SIGNAL_SAFE bool signal_mask_hold_if_blocked(const siginfo_t *information, ucontext_t *context);

// Records whether the latest EINTR on this thread came from our handler alone.
SIGNAL_SAFE void signal_mask_note_interruption(bool by_our_handler);
