// Counts long waits while they last, so that a deadlock is in the profiles and a delta has only the
// part of a wait that lies inside it.
//
// The time so far goes into the same tables as a wait that has ended, and the waiter or the holder
// later adds only the rest. So totals never fall, and no reader needs to know. No thread is woken.
//
// The exception is a pool: several threads that wait alike, and not for a lock. Idle, they would
// bury everything else. As in Go, their waits are counted when they end.
#pragma once

#include "shim/base/context.h"

#include <stddef.h>
#include <stdint.h>

// What has been left out of the block profile for now.
struct ongoing_pools {
    size_t threads;
    int64_t time;
};

// Before a snapshot of the block profile.
SERVER_ONLY struct ongoing_pools ongoing_count_waiters(void);

// Before one of the mutex profile; it brings both up to date. A lock's delay so far goes to where
// its holder is now. If that thread is running, it is asked for a sample.
SERVER_ONLY void ongoing_charge_holders(void);

// Before a point of the history. It asks no thread for a sample, and leaves the delay of a short
// hold for the unlock, where a reader expects it. Returns all the delay since the start, whether or
// not a holder has been charged with it. That never falls. It also keeps long_holds.h up to date.
SERVER_ONLY int64_t ongoing_catch_up(void);
