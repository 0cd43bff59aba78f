// Takes a thread's stack and puts it in the store. Every recorder gets its stacks here.
//
// A stack has at most PPROF_STACK_DEPTH frames. The caller holds the id that it gets. `leaf`, if it
// is not 0, is a frame to put before the others.
#pragma once

#include "shim/stack/stacks.h"
#include "shim/stack/unwind.h"

// The calling thread, from the first frame that is not ours.
SIGNAL_SAFE stack_id capture_here(frame leaf);

// The calling thread, from where a signal interrupted it.
SIGNAL_SAFE stack_id capture_context(const ucontext_t *context, enum unwind_purpose purpose);

// A pinned thread that waits in one of our hooks, which saved these registers.
SERVER_ONLY stack_id capture_waiting(struct thread *thread, struct registers registers, frame leaf);

// A pinned thread that waits in a call that we don't interpose.
SERVER_ONLY stack_id capture_blocked(struct thread *thread, uintptr_t ip, uintptr_t sp);

// A stack of one made-up frame.
SIGNAL_SAFE static inline stack_id capture_made_up(frame only) {
    return stacks_intern(&only, 1);
}
