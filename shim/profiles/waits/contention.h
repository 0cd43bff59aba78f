// The mutex profile: whoever releases a lock is charged with all the time that others have waited
// for it since the last release.
//
// Waiters and holders share an entry in a small table, found by the lock's address. Nobody waits:
// if no entry is free, that wait is dropped and counted. The lock itself is never touched.
//
// Timing every wait would slow a hot lock, and so change what is being measured. So a hot lock's
// waits are sampled by the kernel's tick. A waiter only leaves its note, and is charged with the
// ticks that pass while it waits. The first thread to release the lock after a tick is charged for
// the threads that are waiting then.
#pragma once

#include "shim/base/clock.h"
#include "shim/profiles/store/counters.h"
#include "shim/support/hash.h"

// Its columns are as delay.h says.
extern struct counters contention_counters;

enum { CONTENTION_ENTRIES = 1024 };

SIGNAL_SAFE static inline size_t contention_hash(const void *lock) {
    return ((uintptr_t)lock * HASH_GOLDEN >> 40) % CONTENTION_ENTRIES;
}

// By a lock's hash: false if no such lock has ever had an entry.
extern _Atomic bool contention_filter[CONTENTION_ENTRIES] __attribute__((visibility("hidden")));

// True if waits for the lock are not to be timed. `now` is by the coarse clock.
SIGNAL_SAFE bool contention_is_hot(const void *lock, int64_t now);

// Around a wait that is timed. The entry is NULL if the wait was dropped, which contention_end_wait
// accepts. Only waits that pass `may_be_hot` count toward making the lock hot.
SIGNAL_SAFE struct contention_entry *contention_begin_wait(const void *lock, int64_t now,
                                                           bool may_be_hot);
SIGNAL_SAFE void contention_end_wait(struct contention_entry *entry, int64_t began, int64_t now,
                                     bool acquired);

// False if the lock has no timed waiter, and no delay that has yet to be charged.
SIGNAL_SAFE bool contention_may_know(const void *lock);

// Before a release: returns the delay that the holder has caused, if any.
SIGNAL_SAFE int64_t contention_collect(const void *lock);

// After the release, so that the unwinding keeps nobody waiting: records that delay.
SIGNAL_SAFE void contention_charge(int64_t delay);

// Before contention_end_wait, for a lock that may be released where no hook of ours sees it: by
// another process, or by its owner's death. If no release was seen during this wait, the delay goes
// to FRAME_NO_HOLDER, and not to the next thread that unlocks.
SIGNAL_SAFE void contention_charge_unseen(struct contention_entry *entry, int64_t began);

// For a lock that has waiters now: since when they have waited with no release, and the delay that
// nobody has been charged with yet. The last function charges it, to a stack of the holder's.
SERVER_ONLY int64_t contention_held_since(const void *lock);
SERVER_ONLY int64_t contention_owed(const void *lock);
SERVER_ONLY void contention_charge_held(const void *lock, stack_id holder);

// The length of the first long hold that has ended since the last call for this lock, or 0. It runs
// from contention_held_since to the release.
#define CONTENTION_LONG_HOLD (2 * SECOND)
SERVER_ONLY int64_t contention_take_long_hold(const void *lock);

SERVER_ONLY uint64_t contention_dropped(void);
SERVER_ONLY bool contention_has_been_hot(void);

HOOK_SAFE void contention_after_fork(void);
