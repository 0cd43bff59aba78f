// The mutex profile: whoever releases a lock is charged with all the time that others have waited
// for it since the last release.
//
// Waiters and holders meet in a small table, by the lock's address. Nobody waits: if there is no
// room for a lock, that wait is dropped and counted. The lock itself is never touched.
//
// Timing every wait would slow a hot lock, and so change what is being measured. There the kernel's
// tick picks the sample. A waiter only leaves its note, and is charged with the ticks that it lasts
// through. The first thread to release the lock after a tick is charged for those who wait then.
#pragma once

#include "shim/profiles/store/counters.h"

// Its columns are those of enum delay_column.
extern struct counters contention_counters;

// True if waits for the lock are not to be timed. `now` is by the coarse clock.
SIGNAL_SAFE bool contention_is_hot(const void *lock, int64_t now);

// A waiter's side. The account may be NULL. A wait that must be timed does not make a lock hot.
SIGNAL_SAFE struct contention_entry *contention_begin_wait(const void *lock, int64_t now,
                                                           bool may_be_hot);
SIGNAL_SAFE void contention_end_wait(struct contention_entry *entry, int64_t began, int64_t now,
                                     bool acquired);

// False if no timed wait for the lock is unpaid for.
SIGNAL_SAFE bool contention_may_know(const void *lock);

// The holder's side. Before the release, this returns the delay that it has caused, if any...
SIGNAL_SAFE int64_t contention_collect(const void *lock);

// ...and after it, when nobody is kept waiting, this records it.
SIGNAL_SAFE void contention_charge(int64_t delay);

SERVER_ONLY uint64_t contention_dropped(void);
SERVER_ONLY bool contention_has_been_hot(void);

HOOK_SAFE void contention_after_fork(void);
