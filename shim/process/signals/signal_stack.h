// Keeps samples from overflowing a signal stack of the host's, which was sized without them.
#pragma once

#include "shim/base/context.h"

#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>

HOOK_SAFE void signal_stack_start(void);

// What sigaltstack does, through libc's. The host never sees our spare stack, which serves while
// the host has none. It also serves instead of a stack that is too small for a tick.
SIGNAL_SAFE int signal_stack_swap(int (*swap)(const stack_t *, stack_t *), const stack_t *stack,
                                  stack_t *old);

// What sigaction does, through `set`. If the handler runs on a signal stack, the sampling signal is
// added to its mask, unseen by the host, so that no tick lands on top of it.
SIGNAL_SAFE int
signal_stack_set_action(int (*set)(int, const struct sigaction *, struct sigaction *), int number,
                        const struct sigaction *action, struct sigaction *old);

// The bytes left of the host's signal stack, or 0 if this thread is not on it.
SIGNAL_SAFE size_t signal_stack_free_space(void);

// Call it before unblocking the sampling signal. False if this thread is on a signal stack of the
// host's that has too little left for a tick.
SIGNAL_SAFE bool signal_stack_lets_ticks_in(void);

// glibc's siglongjmp restores the mask before it leaves the signal stack, so a pending tick is
// delivered there. If that would overflow the stack, this makes the jump from the spare stack.
// Otherwise it returns.
typedef void signal_stack_jumper(sigjmp_buf target, int value);
SIGNAL_SAFE void signal_stack_jump_if_nearly_full(signal_stack_jumper *jumper, sigjmp_buf target,
                                                  int value);
