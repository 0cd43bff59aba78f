// Shares out the resident memory among its uses.
//
// The kernel says what is resident, and our records say whose each address is. Memory that nothing
// accounts for stays unexplained: no use is given it by default.
#pragma once

#include "shim/base/arena.h"

#include <stdint.h>

// Where two claim an address, the earlier one has it.
enum survey_use {
    SURVEY_SHIM,
    SURVEY_MAPPINGS,
    SURVEY_ALLOCATOR, // all that it has but the live heap
    SURVEY_STACKS,
    SURVEY_STATIC_DATA,
    SURVEY_FILES,
    SURVEY_SHARED,
    SURVEY_LIVE_HEAP,
    SURVEY_UNEXPLAINED,
    SURVEY_USES,
};

// In bytes.
struct survey {
    int64_t total;
    int64_t uses[SURVEY_USES];
    int64_t live_margin; // two standard errors of the live heap
    int64_t untouched;   // allocated and live, but not resident
    bool is_rough;       // some pages could not be looked at, so a region was divided by size
    bool lacks_mappings; // a stuck thread kept us from the record of them
};

// False if /proc can't be read, or there is no memory.
SERVER_ONLY bool survey_take(struct arena *arena, struct survey *survey);
