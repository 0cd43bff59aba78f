// One table of the report: a profile, summed over its sources, and the column to show.
#pragma once

#include "encoder/profile.h"

struct section {
    const char *name;        // of the profile: cpu, heap, mutex, ...
    struct profile *profile; // in the lasting arena
    size_t column;
    int64_t total; // of the column, before --focus
};
