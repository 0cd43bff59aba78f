// The mappings that a runtime or an allocator makes for a heap of its own.
//
// Such a heap grows when it is full, under whichever function allocates next, and the pages then
// serve everyone. So they are charged to one made-up frame, and not to that function's stack.
#pragma once

#include "encoder/profile.h"
#include "shim/profiles/store/snapshot.h"

// Learns which rows of a snapshot of the mappings are such a heap's. It may read symbols, the first
// time that it meets a caller of mmap.
SERVER_ONLY void arenas_examine(struct arena *arena, const struct snapshot *mappings);

// The stack to charge for a row of the mappings, which is most often its own.
SERVER_ONLY stack_id arenas_stack(const struct counters_row *row);

// If arenas_stack made up this stack, says what it stands for and what would tell more.
SERVER_ONLY void arenas_explain(struct profile *profile, stack_id stack);

// Does all three for the mmap profile, and leaves one row for each made-up frame.
SERVER_ONLY void arenas_regroup(struct arena *arena, struct profile *profile,
                                struct snapshot *mappings);
