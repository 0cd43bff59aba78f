// The one place where a report's rows become samples with names and labels.
//
// Naming takes memory, and it is seldom known how many rows will fit, so rows are named a batch at
// a time: call producer_name, and then producer_sample for each row that it has named.
#pragma once

#include "shim/report/builder.h"
#include "shim/report/report.h"

// Start one as zero.
struct producer {
    const struct report *report;
    struct builder builder;

    // The latest sample, and what it points into.
    struct profile_sample sample;
    struct profile_label labels[PROFILE_MAX_LABELS];
    char text[KINDS_LABEL_TEXT_SIZE];
};

// Locations will go into `profile`, and working memory come from `arena`. A producer that is
// started again keeps what is left of its time for reading symbols. False if there is no memory.
SERVER_ONLY bool producer_start(struct producer *producer, const struct report *report,
                                struct profile *profile, struct arena *arena);

// Names the first batch of these rows, and returns how many that is.
SERVER_ONLY size_t producer_name(struct producer *producer, const struct snapshot_row *rows,
                                 size_t count);

// A row's values and labels, without its stack. It is good until the next sample.
SERVER_ONLY struct profile_sample *producer_describe(struct producer *producer,
                                                     const struct snapshot_row *row);

// The same with its stack, once it has been named, and cut if the report's stacks are. A catch-all
// row needs no naming.
SERVER_ONLY struct profile_sample *producer_sample(struct producer *producer,
                                                   const struct snapshot_row *row);

// To the latest sample.
SERVER_ONLY static inline void producer_add_label(struct producer *producer,
                                                  struct profile_label label) {
    producer->labels[producer->sample.label_count++] = label;
}
