// The sampling signal, which we share with the host. A tick is one that our timers or events sent.
//
// Many hosts handle, reset or block every signal, so there is no spare one to move to. Instead
// signal_action.h and signal_mask.h keep the signal ours in the kernel and show the host its own
// settings, and our handler passes on each one that is not a tick.
//
// The default is SIGVTALRM. gdb stops at every real-time signal, and passes only a few others.
// Those don't queue, so one that the host sends to a thread is lost if a tick is pending there.
// That rules out SIGPROF and SIGURG, whose senders often wait for the handler to answer.
#pragma once

#include "shim/process/signals/signal_action.h"
#include "shim/process/signals/signal_mask.h"

// Its number, and its bit in a mask. Both are 0 until signal_start.
extern int signal_sampling;
extern uint64_t signal_sampling_bit;

// At load.
HOOK_SAFE void signal_start(int number, signal_handler *handler);

// Around a call that starts another program, which must inherit the host's mask and actions.
SIGNAL_SAFE void signal_before_exec(void);
SIGNAL_SAFE void signal_after_exec(void);

// The value that a timer of ours sends with each tick; and its owner back, or NULL if the signal is
// from anywhere else.
SIGNAL_SAFE union sigval signal_mark(void *owner);
SIGNAL_SAFE void *signal_owner(const siginfo_t *information);

// From the handler of a claimed signal: does what the signal would have done without us.
SIGNAL_SAFE void signal_pass_on(int number, siginfo_t *information, void *context);

// Queues a signal again, with its sender: for this thread if tgkill sent it, else for the process.
SIGNAL_SAFE void signal_send_again(int number, const siginfo_t *information);
