// The stack that we give each thread, so that neither a signal nor a hook can overflow the thread's
// own. It is the thread's signal stack, unless the host sets one.
#pragma once

#include "shim/process/threads/thread.h"

// On the thread itself, first and last. Under a tight limit a thread may get none.
HOOK_SAFE void spare_stack_begin(struct thread *thread);
HOOK_SAFE void spare_stack_end(struct thread *thread);

// For a thread that no longer exists.
HOOK_SAFE void spare_stack_free(struct thread *thread);

// Says that the host has a handler which asks for a signal stack, and so may run on ours.
SIGNAL_SAFE void spare_stack_expect_handlers(void);

// Makes it this thread's signal stack, unless the host has given the thread one.
SIGNAL_SAFE void spare_stack_install(const struct thread *thread);

SIGNAL_SAFE static inline bool spare_stack_is_at(const struct thread *thread, const void *base) {
    return base && base == thread->spare_stack.ss_sp;
}

// Calls `function`, which may use a few KiB of stack. Unless this thread is known to have that much
// left, it runs on the spare stack, with signals blocked. If there is no spare stack either, the
// call is skipped, except on a signal stack of the host's that has enough space.
SIGNAL_SAFE void spare_stack_call(void (*function)(void *), void *argument);
