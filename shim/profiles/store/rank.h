// Which rows matter. A reply, the history and reclaiming all keep rows by this one policy.
//
// A row's score is the largest of its shares: of each total that the rows are measured by, and of a
// weight that favours the rows used most recently. So add up all the rows, and then score each.
#pragma once

#include "shim/profiles/store/snapshot.h"

enum { RANK_MEASURES = 3 };

// For a row whose last use does not matter.
#define RANK_AGELESS INT64_C(-1)

struct rank_row {
    int64_t measures[RANK_MEASURES];
    int64_t age; // how many rows have been made since this one was used
};

// Measures a row by its bytes or time, or by its count if it has neither; by the bytes that are
// live; and by `extra`, which is the caller's to choose.
SERVER_ONLY static inline struct rank_row rank_row(const int64_t values[SNAPSHOT_VALUES],
                                                   int64_t extra, int64_t age) {
    int64_t amount = values[COUNTERS_AMOUNT], live = values[COUNTERS_RISING + COUNTERS_AMOUNT];
    return (struct rank_row){{amount ? amount : values[COUNTERS_COUNT], live, extra}, age};
}

// Start one as zero.
struct rank {
    double totals[RANK_MEASURES];
};

SERVER_ONLY void rank_add_up(struct rank *rank, struct rank_row row);

// From 0 to 1.
SERVER_ONLY float rank_score(const struct rank *rank, struct rank_row row);

// Picks the highest scores without sorting, and in no more memory than this. Start one as zero,
// count every score, set the limit, and then ask about each score once. Scores within an eighth of
// each other may be taken as equal.
enum { RANK_GRADES = 1024 };
struct rank_cutoff {
    uint32_t counts[RANK_GRADES];
    unsigned grade;   // higher ones are all kept
    size_t left_over; // how many more of just that grade are
};

SERVER_ONLY void rank_count(struct rank_cutoff *cutoff, float score);
SERVER_ONLY void rank_set_limit(struct rank_cutoff *cutoff, size_t kept);
SERVER_ONLY bool rank_keeps(struct rank_cutoff *cutoff, float score);
