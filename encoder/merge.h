// Sums of profiles.
//
// A location keeps the address and the mapping that it has in its own process, so it is the same in
// every scrape, whoever joins or leaves the group. Functions are one by name wherever they were
// loaded, which is what makes them one node in pprof and in a flame graph.
#pragma once

#include "encoder/profile.h"

// Zero is a plain sum.
struct merge_options {
    const struct profile_label *labels; // for every sample, in place of any with the same key
    size_t label_count;
    const char *name; // of the process that its comments are about, or NULL
    int64_t pid;
};

// True if their sample types are the same.
bool merge_fits(const struct profile_shape *left, const struct profile_shape *right);

// Adds the samples of `from`, and its comments. `into` takes the period and the
// time if it has none, and the longer duration. The first profile added gives mapping 1. False, and
// nothing is added, if their sample types differ. `options` may be NULL.
bool merge_add(struct profile *into, const struct profile *from,
               const struct merge_options *options);
