// A sequence lock: one thread writes some data, and others copy it without making that one wait.
//
// The serial number is odd during a write. A reader notes it, copies the data, and keeps the copy
// only if the number was even and has not changed. TSan has no model of a fence, so it is told to
// skip the functions that have one.
#pragma once

#include "shim/base/context.h"

#include <stdatomic.h>
#include <stdbool.h>

// There is one writer, so no locked instruction is needed. The number is made odd, not raised, in
// case a signal handler jumped out of an earlier write. Give the result to seqlock_end_write.
SIGNAL_SAFE __attribute__((no_sanitize("thread"))) static inline unsigned
seqlock_begin_write(_Atomic unsigned *lock) {
    unsigned serial = atomic_load_explicit(lock, memory_order_relaxed) | 1;
    atomic_store_explicit(lock, serial, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    return serial;
}

SIGNAL_SAFE static ALWAYS_INLINE void seqlock_end_write(_Atomic unsigned *lock, unsigned serial) {
    atomic_store_explicit(lock, serial + 1, memory_order_release);
}

SIGNAL_SAFE static inline unsigned seqlock_begin_read(const _Atomic unsigned *lock) {
    return *lock;
}

// True if nothing was being written at any time since seqlock_begin_read gave `serial`.
SIGNAL_SAFE __attribute__((no_sanitize("thread"))) static inline bool
seqlock_end_read(const _Atomic unsigned *lock, unsigned serial) {
    atomic_thread_fence(memory_order_acquire);
    return serial % 2 == 0 && serial == *lock;
}
