// Keeps samples from overflowing a signal stack of the host's, which was sized without them.
#pragma once

#include "shim/base/context.h"

#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>

HOOK_SAFE void signal_stack_start(void);

// What sigaltstack does, through libc's. A stack with no room for a sample is only remembered, and
// ours serves in its place. Otherwise ours is shown as none, and returns when the host's goes.
SIGNAL_SAFE int signal_stack_swap(int (*swap)(const stack_t *, stack_t *), const stack_t *stack,
                                  stack_t *old);

// What sigaction does, through libc's. No sample lands on top of a handler that runs on a signal
// stack: the sampling signal is added to its mask, unseen.
SIGNAL_SAFE int
signal_stack_set_action(int (*set)(int, const struct sigaction *, struct sigaction *), int number,
                        const struct sigaction *action, struct sigaction *old);

// The bytes left of the host's signal stack, or 0 if this thread is not on it.
SIGNAL_SAFE size_t signal_stack_free_space(void);

// Asked before a change of mask would unblock the sampling signal. False on a signal stack of the
// host's that is cramped, which means that it has no room left for a tick.
SIGNAL_SAFE bool signal_stack_lets_ticks_in(void);

// glibc's siglongjmp restores the mask before it leaves the stack. Where that would let a tick onto
// a cramped one, this makes the jump from the spare stack. Otherwise it returns.
typedef void signal_stack_jumper(sigjmp_buf target, int value);
SIGNAL_SAFE void signal_stack_jump_if_nearly_full(signal_stack_jumper *jumper, sigjmp_buf target,
                                                  int value);
