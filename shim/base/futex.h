// Waiting for a word to change, without libc: no errno, no cancellation, no hooks.
#pragma once

#include "shim/base/clock.h"

#include <limits.h>
#include <stdatomic.h>

// The kernel's operations, named here because musl has no header for them.
enum {
    FUTEX_OPERATION_WAIT = 0,
    FUTEX_OPERATION_WAKE = 1,
    FUTEX_OPERATION_CMP_REQUEUE = 4,
    FUTEX_OPERATION_LOCK_PI = 6,
    FUTEX_OPERATION_WAIT_BITSET = 9,
    FUTEX_OPERATION_LOCK_PI2 = 13,
    FUTEX_OPERATION_MASK = 127,
    FUTEX_OPERATION_PRIVATE = 128,
};

// Waits while `*word` is `value`. False if it still is at the deadline.
SIGNAL_SAFE static inline bool futex_wait_while(_Atomic int *word, int value, int64_t deadline) {
    for (int64_t now; *word == value;) {
        if ((now = clock_now()) >= deadline)
            return false;
        struct timespec timeout = clock_timespec(deadline - now);
        KERNEL(futex, word, FUTEX_OPERATION_WAIT | FUTEX_OPERATION_PRIVATE, value, &timeout);
    }
    return true;
}

SIGNAL_SAFE static inline void futex_wake_all(_Atomic int *word) {
    KERNEL(futex, word, FUTEX_OPERATION_WAKE | FUTEX_OPERATION_PRIVATE, INT_MAX);
}

// Lets another thread finish something short. Yielding would not do: it may have a lower priority.
SIGNAL_SAFE static inline void futex_nap(int64_t nanoseconds) {
    _Atomic int never = 0;
    futex_wait_while(&never, 0, clock_now() + nanoseconds);
}
