// A lock that sleeps, without libc: no errno, no cancellation, no hooks. All zeros is unlocked.
#pragma once

#include "shim/base/futex.h"

enum { MUTEX_UNLOCKED, MUTEX_LOCKED, MUTEX_AWAITED };

struct mutex {
    _Atomic int state;
};

SIGNAL_SAFE static inline bool mutex_try_lock(struct mutex *mutex) {
    int expected = MUTEX_UNLOCKED;
    return atomic_compare_exchange_strong(&mutex->state, &expected, MUTEX_LOCKED);
}

// False if the deadline came first.
SIGNAL_SAFE static inline bool mutex_lock(struct mutex *mutex, int64_t deadline) {
    if (mutex_try_lock(mutex))
        return true;
    while (atomic_exchange(&mutex->state, MUTEX_AWAITED) != MUTEX_UNLOCKED)
        if (!futex_wait_while(&mutex->state, MUTEX_AWAITED, deadline))
            return false;
    return true;
}

SIGNAL_SAFE static inline void mutex_unlock(struct mutex *mutex) {
    if (atomic_exchange(&mutex->state, MUTEX_UNLOCKED) == MUTEX_AWAITED)
        futex_wake_all(&mutex->state);
}

// For a forked child, which has no other thread to unlock it. True if it was locked.
SIGNAL_SAFE static inline bool mutex_reset(struct mutex *mutex) {
    return atomic_exchange(&mutex->state, MUTEX_UNLOCKED) != MUTEX_UNLOCKED;
}
