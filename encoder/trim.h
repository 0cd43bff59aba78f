// Keeps a profile within limits, by folding its smallest stacks into a made-up row, `[other
// stacks]`, one for each process. Every column keeps its total, and a comment says what was folded.
//
// Each process folds its own numbers before it names them. This is for the sum of several, which
// can still come out too large.
#pragma once

#include "encoder/profile.h"

struct trim_limits {
    size_t samples;
    size_t bytes; // of pprof_write's output before compression
};

// `profile` itself if it fits, else a new one from the same allocator; NULL if there is no memory.
// A stack's size is its share of the column of bytes or time in which it is largest.
const struct profile *trim_profile(const struct profile *profile, struct trim_limits limits);

// The comment for a profile in which `folded` of `total` stacks have no row of their own.
void trim_add_comment(struct profile *profile, size_t folded, size_t total);

// False for a column of counts that has a column of amounts to go by instead.
bool trim_weighs_column(const struct profile_shape *shape, size_t column);
