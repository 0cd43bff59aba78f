// The `debug=1` forms, which people read and pprof parses.
#pragma once

#include "encoder/profile.h"
#include "shim/support/buffer.h"

enum text_form {
    TEXT_COUNTS, // one column, whose type is the title: goroutine, threadcreate
    TEXT_HEAP,   // the heap's four columns, or the two in use; a period of 0 or 1 is no sampling
    TEXT_BLOCK,  // contentions and delay
    TEXT_MUTEX,
};

// Appends the records, largest first, and then the comments. Working memory comes from the
// profile's allocator.
void text_write(struct buffer *out, const struct profile *profile, enum text_form form);

// The same in steps, for samples that come a batch at a time: count them all, write the heading,
// write each batch, and write the comments. `head` has the shape and the period.
struct text {
    const struct profile *head;
    enum text_form form;
    int64_t rate; // by which pprof is to scale the records
    int64_t totals[PROFILE_MAX_VALUES], unscaled_totals[PROFILE_MAX_VALUES];
};

struct text text_start(const struct profile *head, enum text_form form);

// Orders two samples' values as their records are ordered. Negative if `left` goes first.
int text_compare(const struct text *text, const int64_t *left, const int64_t *right);

// Needs the sample's values and labels, and not its locations.
void text_count(struct text *text, const struct profile_sample *sample);

void text_write_heading(struct buffer *out, const struct text *text);
void text_write_records(struct buffer *out, const struct text *text, const struct profile *batch);
void text_write_comments(struct buffer *out, const struct profile *profile);
