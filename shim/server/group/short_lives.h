// The CPU time of processes that were too short-lived to be sampled, as with a fork per connection.
//
// Timers fire only on the kernel's tick, which misses most processes that live for a few
// milliseconds. Ticks fall evenly over such processes' work, so the stacks of those that were hit
// are a fair draw for the rest, as in profiles/cpu/short_threads.h.
#pragma once

#include "encoder/profile.h"
#include "shim/base/memory/arena.h"
#include "shim/support/table.h"

// In a group's CPU profile, gives each such row the stack of a short process of the same name.
// `pids` has those that started during the profile.
SERVER_ONLY void short_lives_share_stacks(struct arena *arena, struct profile *profile,
                                          const struct table *pids);
