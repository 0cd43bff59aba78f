// Small profiles to test the encoders with. Each function bears a lack of memory.
#pragma once

#include "encoder/profile.h"

extern const struct profile_shape EXAMPLE_HEAP, EXAMPLE_DELAY, EXAMPLE_COUNTS;

// A location of one line, in no mapping.
uint32_t example_location(struct profile *profile, uint64_t address, const char *name);

// Contentions and delay in `app`, loaded at `base`:
//   main > serve > parse (inlined)   3, 300, with a thread label
//   main > [made up]                 1, 700, with a numeric label
// It also has a comment, and a mapping and a location that no sample uses.
struct profile *example_profile(struct allocator *allocator, uint64_t base);

int64_t example_total(const struct profile *profile, size_t column);
