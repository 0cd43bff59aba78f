// The pprof format: profile.proto.
#pragma once

#include "encoder/profile.h"
#include "shim/support/buffer.h"

// Appends the gzip file that clients read. It holds only the mappings, locations and functions that
// samples use, and mapping 1. Working memory comes from the buffer's allocator.
//
// Samples are written in order. Those past `most_samples`, or `most_bytes` before compression, are
// added up into one `[other stacks]` for each process. That is seldom needed, since each process
// keeps to its share; but it can only estimate its bytes.
void pprof_write(struct buffer *out, const struct profile *profile, size_t most_samples,
                 size_t most_bytes);

// Appends the form that one process of a group sends to another: not compressed, and with what
// pprof has no field for.
void pprof_write_member(struct buffer *out, const struct profile *profile);

enum { PPROF_LARGEST_INPUT = 64 << 20, PPROF_LARGEST_FILE = 256 << 20 };

// Reads a profile that is not compressed, trusting none of it. Memory and time are in proportion to
// `size`, and nothing in the result points into `bytes`. NULL if it is malformed or larger than our
// own processes send, or if there is no memory: only the last sets `allocator->failed`.
struct profile *pprof_read(struct allocator *allocator, const void *bytes, size_t size);

// What a file from any maker has besides the profile.
struct pprof_file {
    // A profile holds at most PROFILE_MAX_VALUES columns. This is called once `types` is known, and
    // gives the index of the first to keep. It may change which is the default.
    size_t (*choose_columns)(struct pprof_file *file, const char **default_type);

    const struct profile_value_type *types;
    size_t type_count;
    const char *drop_frames, *keep_frames; // regular expressions, or ""
    const char *problem; // why it was refused, in words that follow its name; else NULL
};

// As pprof_read, with limits that suit any valid file. Start `file` with only `choose_columns`.
struct profile *pprof_read_file(struct allocator *allocator, const void *bytes, size_t size,
                                struct pprof_file *file);
