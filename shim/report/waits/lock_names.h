// Whether a wait on a futex, a semaphore or a condition is really a wait for a library's lock. The
// call does not say, since threads idle in the same calls. The names of the waiter's functions do.
#pragma once

#include "shim/base/memory/arena.h"
#include "shim/process/frame.h"

enum lock_names_kind {
    LOCK_NAMES_NO_LOCK,
    LOCK_NAMES_ONE_FUTEX, // all its waiters wait on one word, so whoever wakes one is its holder
    LOCK_NAMES_NO_HOLDER, // each waiter is woken apart, and only the last of its holders is seen
};

// `kind` is an enum wait_kind. It may yield, to read symbol tables, so the stack must be held.
SERVER_ONLY enum lock_names_kind lock_names_judge(int kind, stack_id stack);

// True if a function with this name waits for a library's lock.
SERVER_ONLY bool lock_names_is_lock(const char *name);

// The delay in the block profile of all waits that are LOCK_NAMES_NO_HOLDER.
SERVER_ONLY int64_t lock_names_delay_without_holder(struct arena *arena);
