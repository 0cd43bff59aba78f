// A fault whose signal is blocked kills the process without running any handler, so we could write
// no files. While fatal signals are watched, a thread that blocks every signal therefore keeps the
// faults unblocked, and is shown them as blocked.
#pragma once

#include "shim/process/signals/signal_mask.h"

#include <stdint.h>
#include <ucontext.h>

// Names the signals to keep unblocked, and adopts this thread's mask.
HOOK_SAFE void fault_mask_start(uint64_t faults);

// Makes the change through `change`, as far as the host can tell.
SIGNAL_SAFE int fault_mask_change(signal_mask_changer *change, int how, const sigset_t *set,
                                  sigset_t *old);

// As signal_mask_adopt and signal_mask_make_real, given this thread's real mask.
SIGNAL_SAFE void fault_mask_adopt(uint64_t real);
SIGNAL_SAFE void fault_mask_make_real(uint64_t real);

// True if the interrupted code believes that this signal is blocked.
SIGNAL_SAFE bool fault_mask_hides(int number, const ucontext_t *context);

// The handler for such a signal if it was sent, and is no fault: really blocks it, and leaves it
// pending.
SIGNAL_SAFE void fault_mask_hold(int number, siginfo_t *information, void *context);
