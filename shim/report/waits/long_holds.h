// Puts a lock or a GIL in the log of stalls once it has been held for seconds while others wait.
//
// A hold runs from the start of the waiting, or from the last release if that is later. It is
// watched at each point of the history, and its release gives its exact length. Time in which the
// process was stopped does not count. Nor does a lock at which an idle pool queues for work, or one
// that another process holds. Nothing here yields.
#pragma once

#include "shim/profiles/threads/thread_snapshot.h"
#include "shim/support/table.h"

// Points are a second apart, so a hold that is watched from this length on is seen before it is a
// stall.
#define LONG_HOLDS_WATCHED (500 * MILLISECOND)

// The shortest hold that is a stall, or 0 if the settings let none be seen.
SERVER_ONLY int64_t long_holds_threshold(void);

// At each point, first. The keys of `awaited` are the locks that have waiters.
SERVER_ONLY void long_holds_catch_up(const struct table *awaited);

// Then, for each lock whose holder has been looked for. `seen` is NULL if it was not found.
SERVER_ONLY void long_holds_see(const void *lock, enum wait_kind kind, int64_t held_since,
                                pid_t holder, const struct thread_snapshot *seen);
