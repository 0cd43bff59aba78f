// The sampling error of a profile's figures, from what its file says of how it was sampled.
#pragma once

#include "shim/tool/section.h"

enum noise_kind {
    NOISE_NONE,   // counted, as threads are
    NOISE_TICKS,  // sampled once a period: the total is known, and how it divides is chance
    NOISE_MEMORY, // a Poisson sample of bytes
    NOISE_DELAYS, // events that may have been sampled, at a rate that the file does not give
};

// A sum of some samples of a section.
struct noise_part {
    double amount, variance;
};

struct noise {
    const struct section *section;
    enum noise_kind kind;
    double step;   // what one usual sample adds to the column
    double rate;   // bytes between the memory samples that were not thinned
    double window; // the most of Python's small objects that were sampled or missed together

    // If the allocated bytes were counted too, the total is known, and each part is a share of it.
    double counted;            // or 0
    struct noise_part sampled; // the total, from the samples
    double count_variance;
};

struct noise noise_of(const struct section *section);

// The figures of a PROFILE_COUNTED_BYTES; zeros if it is NULL or malformed.
struct counted noise_read_count(const char *comment);

// What to multiply a sum of samples by, to make it a share of the count.
static inline double noise_scale(const struct noise *noise) {
    return noise->counted ? noise->counted / noise->sampled.amount : 1;
}

// Of one of the section's samples, as if each were independent.
double noise_sample_variance(const struct noise *noise, const struct profile_sample *sample);

struct noise_part noise_total(const struct noise *noise);

// The variance of a part as an estimate. `part.variance` is the sum of its samples' own.
double noise_variance(const struct noise *noise, struct noise_part part);
