// Checks a profile's total against the kernel's own figure, and says what lies between them.
//
// | Profile           | Is held against                | The rest is                        |
// |-------------------|--------------------------------|------------------------------------|
// | CPU, now or past  | the process's clock            | a frame: profiles/cpu/sampling.h   |
// | a group's CPU     | our threads, reaped children   | a comment, from here               |
// | wall, goroutine   | the threads in /proc           | nothing: each has a record         |
// | faults            | getrusage                      | a comment                          |
// | those of memory   | the resident anonymous memory  | a comment, from here               |
#pragma once

#include "encoder/profile.h"
#include "shim/base/clock.h"
#include "shim/base/context.h"

#include <stdbool.h>

// Less CPU time than this is not worth a comment.
#define TOTALS_NOTABLE_TIME (100 * MILLISECOND)

// Whether `missing` is worth a comment: over a twentieth of `whole`, and over `least`.
SERVER_ONLY static inline bool totals_are_apart(int64_t missing, int64_t whole, int64_t least) {
    return missing > whole / 20 && missing > least;
}

// CPU time, as a reading or as the difference of two.
struct totals_time {
    int64_t host;     // of the program's threads
    int64_t own;      // of our thread
    int64_t children; // of those that have been reaped, and of theirs
};

// The readings at the two ends of a CPU profile.
struct totals_span {
    struct totals_time from, to;
    bool is_read; // false for a profile of another kind
};

SERVER_ONLY struct totals_time totals_read_time(void);

SERVER_ONLY static inline struct totals_time totals_time_in(struct totals_span span) {
    return (struct totals_time){span.to.host - span.from.host, span.to.own - span.from.own,
                                span.to.children - span.from.children};
}

// Says what a CPU profile leaves out. Add up a group's first: each part may be too small to say.
SERVER_ONLY void totals_admit_time(struct profile *profile, int64_t shown, int64_t own,
                                   int64_t children);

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
