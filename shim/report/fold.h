// Makes a report into a profile of limited size. Its rows are ranked, those that matter most are
// named and kept, and the rest are folded into one row, `[other stacks]`. So every column keeps its
// total.
#pragma once

#include "shim/report/producer.h"

// A default Pyroscope refuses a profile with more samples, or more bytes before compression.
#define FOLD_PPROF_LIMITS ((struct fold_limits){.rows = 16000, .bytes = 2 * MIB})

// For files, flame graphs and folded stacks, where only our own memory sets the limit.
#define FOLD_LARGE_LIMITS ((struct fold_limits){.rows = 70000, .bytes = 6 * MIB})

struct fold_limits {
    uint64_t rows;
    uint64_t bytes; // as pprof, before compression; they are estimated

    // 0 unless the leader is to merge the profile. Then, how many of those processes are taken
    // to have the same names, which the merged profile has only once.
    uint64_t sharers;
};

struct fold_options {
    struct fold_limits limits;
    bool is_scrape; // see report/scrape.h

    // For every sample, to say which process it is from.
    const struct profile_label *labels;
    size_t label_count;
};

// Adds the samples to the report's own profile, highest rank first, and returns it; NULL if there
// is no memory. Call it once.
SERVER_ONLY struct profile *fold_report(struct report *report, struct fold_options options);

// The same for a caller that has more samples to add.
SERVER_ONLY void fold_rows(struct producer *producer, struct fold_limits limits);
