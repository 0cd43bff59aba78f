// One table of the report: a profile, summed over its sources, and the column to show.
#pragma once

#include "shim/tool/read/sums.h"

struct section {
    const char *name;        // of the profile: cpu, heap, mutex, ...
    struct profile *profile; // in the lasting arena
    size_t column;
    int64_t total; // of the column, before --focus
    const struct sum *sum;
};

static inline struct profile_value_type section_type(const struct section *section) {
    return section->profile->shape.values[section->column];
}

struct sections {
    struct section items[SUMS_MOST + 1];
    size_t count;
};

// The one that --sample-index picks; or else those that --fail-above checks; or else all. They have
// no total yet. Fails, with the choices, if there is no such profile.
struct sections section_choose(const struct sums *sums, const struct options *options);

// The section of `sums` to compare `section` with. Its profile is NULL if there is none.
struct section section_find_like(const struct sums *sums, const struct section *section);
