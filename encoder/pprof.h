// The pprof format: profile.proto.
#pragma once

#include "encoder/profile.h"
#include "encoder/support/buffer.h"

// Appends the gzip file that clients read. It holds only the mappings, locations and functions that
// samples use, and mapping 1. Working memory comes from the buffer's allocator.
void pprof_write(struct buffer *out, const struct profile *profile);

// Appends the form that one process of a group sends to another: not compressed, and with what
// pprof has no field for.
void pprof_write_member(struct buffer *out, const struct profile *profile);

enum { PPROF_LARGEST_INPUT = 64 << 20 };

// Reads a profile that is not compressed, trusting none of it. Memory and time are in proportion to
// `size`, and nothing in the result points into `bytes`. NULL if it is malformed or too large, or
// if there is no memory: only the last sets `allocator->failed`.
struct profile *pprof_read(struct allocator *allocator, const void *bytes, size_t size);
