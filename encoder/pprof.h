// The pprof format: profile.proto.
#pragma once

#include "encoder/profile.h"
#include "shim/support/buffer.h"

// Appends the gzip file that clients read. It holds only the mappings, locations and functions that
// samples use, and mapping 1. Working memory comes from the buffer's allocator.
void pprof_write(struct buffer *out, const struct profile *profile);

// Appends the form that one process of a group sends to another: not compressed, and with what
// pprof has no field for.
void pprof_write_member(struct buffer *out, const struct profile *profile);

// Measures what pprof_write would make of some samples, before compression, so that a caller can
// stop at a limit. The profile may grow meanwhile. NULL if there is no memory.
struct pprof_meter *pprof_meter_start(struct allocator *allocator, const struct profile *profile);

struct pprof_size {
    size_t samples; // bytes in the samples themselves
    size_t names;   // bytes in all else
};

// Counts a sample whose locations are in the profile, unless it is NULL. Returns the size so far.
struct pprof_size pprof_meter_add(struct pprof_meter *meter, const struct profile_sample *sample);

enum { PPROF_LARGEST_INPUT = 64 << 20 };

// Reads a profile that is not compressed, trusting none of it. Memory and time are in proportion to
// `size`, and nothing in the result points into `bytes`. NULL if it is malformed or too large, or
// if there is no memory: only the last sets `allocator->failed`.
struct profile *pprof_read(struct allocator *allocator, const void *bytes, size_t size);
