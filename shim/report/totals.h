// Checks a profile's total against the kernel's own figure, and says what lies between them.
//
// | Profile           | Is held against                | The rest is                        |
// |-------------------|--------------------------------|------------------------------------|
// | CPU, now or past  | the process's clock            | a frame: profiles/cpu/sampling.h   |
// | a group's CPU     | that of the children reaped    | a comment, from here               |
// | wall, goroutine   | the threads in /proc           | nothing: each has a record         |
// | faults            | getrusage                      | a comment                          |
// | those of memory   | the resident anonymous memory  | a comment, from here               |
#pragma once

#include "encoder/profile.h"
#include "shim/base/context.h"

#include <stdbool.h>

// Whether `missing` is worth a comment: over a twentieth of `whole`, and over `least`.
SERVER_ONLY static inline bool totals_are_apart(int64_t missing, int64_t whole, int64_t least) {
    return missing > whole / 20 && missing > least;
}

// The CPU time of the children that this process has reaped, and of theirs.
SERVER_ONLY int64_t totals_children_time(void);

// For a group's CPU profile, given the time of the children that ended without a part in it.
SERVER_ONLY void totals_admit_children(struct profile *profile, int64_t missing);

// What a profile of memory is expected to show.
enum totals_memory {
    TOTALS_NO_MEMORY,
    TOTALS_LIVE_HEAP,
    TOTALS_ANY_HEAP, // live or freed
    TOTALS_HEAP_AND_MAPPINGS,
};

// Says so if most of the anonymous memory is something else, and where to look. It reads one small
// file: smaps would say more, but holds up the host's mmap calls while the kernel counts pages.
SERVER_ONLY void totals_admit_memory(struct profile *profile, enum totals_memory shown);

// Says so, and returns true, if resident memory keeps rising in the history while the heap and the
// mappings don't.
SERVER_ONLY bool totals_admit_resident_growth(struct profile *profile);
