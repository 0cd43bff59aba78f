// The host's signal actions, for the signals where the kernel has a stand-in of ours instead.
//
// The hooks record what the host sets and show that back to it, so it sees no difference. There are
// two kinds of stand-in:
// - A claimed signal always runs our handler, with every signal blocked. That handler passes on
//   whatever is not meant for us, through signal_pass_on.
// - A watched signal gets fatal_signals_stand_in, but only while the host's action may be fatal.
#pragma once

#include "shim/process/signals/signal_bits.h"

// At load. The handler may be called for as long as the process lasts.
HOOK_SAFE void signal_action_claim(int number, signal_handler *handler);

// Sets which signals are watched.
HOOK_SAFE void signal_action_watch(uint64_t signals);

// Leaves these signals to the host from now on, even if they are watched.
SIGNAL_SAFE void signal_action_exclude(uint64_t signals);

// Puts our handler for the sampling signal back, if the host has replaced it where no hook saw.
SERVER_ONLY void signal_action_reclaim(void);

// For a hook that sets an action. If it needs a stand-in, this does what sigaction does and returns
// true. Otherwise the hook makes the real call, and passes the old action to signal_action_show.
SIGNAL_SAFE bool signal_action_intercept(int number, const struct sigaction *action,
                                         struct sigaction *old);

// If `old` is a stand-in, replaces it with the host's action. It may be NULL.
SIGNAL_SAFE void signal_action_show(int number, struct sigaction *old);

// For a stand-in that has just been called: the host's action, which is reset if SA_RESETHAND says
// so. The handler may be SIG_DFL or SIG_IGN.
SIGNAL_SAFE struct signal_kernel_action signal_action_take(int number);

// True if the host has set a handler for this claimed or watched signal.
SIGNAL_SAFE bool signal_action_has_handler(int number);

// Around a call that starts another program. That program inherits SIG_IGN, but a stand-in would
// become SIG_DFL, so the signals that the host ignores are really ignored meanwhile.
SIGNAL_SAFE void signal_action_before_exec(void);
SIGNAL_SAFE void signal_action_after_exec(void);

// Once we are passive: gives the kernel the host's own actions for these signals. The sampling
// signal keeps our handler unless the host ignores it, since a tick may still be pending.
HOOK_SAFE void signal_action_restore(uint64_t signals);

// sigaction, bypassing our hook. Keeps errno.
SIGNAL_SAFE void signal_action_set_real(int number, const struct sigaction *action,
                                        struct sigaction *old);
