// The functions that account for most of a profile, as the table of `pprof -top`.
#pragma once

#include "encoder/profile.h"
#include "shim/support/buffer.h"

// Zero is pprof's default, but for the column.
struct top_options {
    size_t column;
    size_t most_rows; // SIZE_MAX for all; 0 for those with 0.5% of the total or more
    bool by_line;     // a row for each line of a function
    bool by_cum;      // in order of the cumulative figure
    int64_t total;    // that shares are of, such as a base's; or 0 for the profile's own
};

struct top_row {
    const char *name; // with its file and line, if by_line
    int64_t flat, cum;
    bool is_inlined, is_called; // in some stack or other
};

struct top {
    const struct profile *profile;
    size_t column;
    int64_t total;        // of the samples' sizes, whatever their signs
    struct top_row *rows; // largest first
    size_t count;
    size_t left_out; // rows past the limit
};

// The rows are in the profile's allocator.
struct top top_build(const struct profile *profile, const struct top_options *options);

// Appends the heading, the comments and the rows. `| head` must not hide a comment.
void top_write(struct buffer *out, const struct top *top);

// Its parts. The heading is one line, with the program, the column, the total and the time.
void top_write_heading(struct buffer *out, const struct top *top);
void top_write_comments(struct buffer *out, const struct profile *profile);
void top_write_rows(struct buffer *out, const struct top *top);
