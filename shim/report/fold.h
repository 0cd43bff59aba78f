// Makes a report into a profile of limited size. The rows that matter most are named and kept, and
// the rest are folded into one row, `[other stacks]`, so every column keeps its total.
#pragma once

#include "shim/report/inherited.h"
#include "shim/report/report.h"

// A default Pyroscope refuses a profile with more samples, or more bytes before compression.
#define FOLD_PPROF_ROWS 16000
#define FOLD_PPROF_BYTES (2 * MIB)

// For files, flame graphs and folded stacks, where only our own memory sets the limit.
#define FOLD_LARGE_ROWS 70000
#define FOLD_LARGE_BYTES (6 * MIB)

struct fold_limits {
    uint64_t rows;
    uint64_t bytes;   // as pprof, before compression
    uint32_t sharers; // how many processes of one profile are taken to have the same names; 0 is 1
    uint32_t row_bytes; // what the leader's labels will add to each row
};

struct fold_options {
    struct fold_limits limits;
    bool is_scrape; // see report/series.h
    bool is_merged; // it joins other processes' rows, which makes its locations' numbers longer

    // If set, only the ancestors whose bit is in `owned` have their rows shown.
    const struct inherited_summary *inherited;
    uint32_t owned;
};

// The report's own profile, now with samples; NULL if there is no memory. Call it once.
SERVER_ONLY struct profile *fold_report(struct report *report, const struct fold_options *options);
