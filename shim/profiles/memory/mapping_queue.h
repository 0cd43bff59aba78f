// Changes to the mappings that wait to be made together, so that a storm of calls need not block
// signals and take a lock for each. Any thread adds, and nobody waits.
#pragma once

#include "shim/profiles/memory/range_tree.h"

struct mapping_change {
    // mremap makes a FIND before the call, which notes in `found` what lies at its address, and a
    // PUT afterwards, which follows that note.
    enum { MAPPING_PUT, MAPPING_REMOVE, MAPPING_PROTECT, MAPPING_FIND } kind;
    struct range range;
    int *found; // NULL for other calls
};

// False if the queue is full.
HOOK_SAFE bool mapping_queue_add(const struct mapping_change *change);

HOOK_SAFE bool mapping_queue_is_empty(void);

// Calls `apply` with each change, oldest first. Only one thread at a time may.
HOOK_SAFE void mapping_queue_drain(void (*apply)(const struct mapping_change *change));

// For a forked child whose parent was draining it.
HOOK_SAFE void mapping_queue_reset(void);
