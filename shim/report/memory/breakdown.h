// The resident memory, shared out among its uses: the figures of the memory route.
//
// The kernel says what is resident, and our records say what each address is used for. Memory that
// no record covers is shown as unexplained.
#pragma once

#include "shim/base/memory/arena.h"

#include <stdint.h>

// If two uses claim an address, the one listed first gets it.
enum breakdown_use {
    BREAKDOWN_SHIM,
    BREAKDOWN_V8,
    BREAKDOWN_MAPPINGS,
    BREAKDOWN_ALLOCATOR, // all that it has but the live heap
    BREAKDOWN_STACKS,
    BREAKDOWN_STATIC_DATA,
    BREAKDOWN_FILES,
    BREAKDOWN_SHARED,
    BREAKDOWN_LIVE_HEAP,
    BREAKDOWN_UNEXPLAINED,
    BREAKDOWN_USES,
};

// In bytes.
struct breakdown {
    int64_t total;
    int64_t uses[BREAKDOWN_USES];
    // The same, with each page divided among the processes that share it.
    int64_t proportional[BREAKDOWN_USES];
    int64_t live_margin; // two standard errors of the live heap
    int64_t untouched;   // allocated and live, but not resident
    bool is_rough;       // some pages could not be looked at, so a region was divided by size
    bool lacks_mappings; // a stuck thread holds the lock on the record of mappings
};

// False if /proc can't be read, or there is no memory.
SERVER_ONLY bool breakdown_take(struct arena *arena, struct breakdown *breakdown);
