// A profile as plain data: what every format is written from.
//
// Everything given to it is copied into its allocator, and equal things are kept once. Mappings and
// locations are numbered from 1; 0 means none, or no memory. A sample with the stack and labels of
// an earlier one is added to it. Text is made valid UTF-8, so it never needs checking again, and
// equal strings of one profile have one address.
#pragma once

#include "shim/support/allocator.h"

#include <inttypes.h>

enum {
    PROFILE_MAX_VALUES = 4,
    PROFILE_MAX_LABELS = 6, // that we give a sample; a profile holds any number
    PROFILE_MAX_COMMENTS = 500,
    // Two of these fit the 64 KiB that pprof allows a line of text.
    PROFILE_LONGEST_TEXT = 16 << 10,
};

struct profile_value_type {
    const char *type;
    const char *unit;
};

// What a profile's numbers mean.
struct profile_shape {
    struct profile_value_type values[PROFILE_MAX_VALUES];
    size_t value_count;
    struct profile_value_type period_type;
    const char *default_type; // or NULL
};

struct profile_mapping {
    uint64_t start, limit, offset;
    const char *path;
    const char *build_id; // in hex, or ""
};

struct profile_line {
    const char *name;        // readable
    const char *system_name; // as in the symbol table
    const char *file;        // or ""
    int64_t line;
    int64_t start_line;
};

struct profile_location {
    uint32_t mapping;
    uint64_t address;                 // inside the instruction: a return address less 1
    uint64_t function_offset;         // of `address` in the outermost function
    const struct profile_line *lines; // innermost first
    size_t line_count;
};

struct profile_label {
    const char *key;
    const char *text; // NULL if the label is numeric
    int64_t number;
    const char *unit; // or NULL
};

struct profile_sample {
    const uint32_t *locations; // leaf first
    size_t depth;
    int64_t values[PROFILE_MAX_VALUES];
    const struct profile_label *labels;
    size_t label_count;
};

struct profile {
    struct allocator *allocator;
    struct profile_shape shape;
    int64_t period;
    int64_t time_nanos;
    int64_t duration_nanos;

    // To be read, and changed only by the functions below. Number N is at index N - 1.
    struct profile_mapping *mappings;
    size_t mapping_count;
    struct profile_location *locations;
    size_t location_count;
    struct profile_sample *samples;
    size_t sample_count;
    const char **comments;
    size_t comment_count;

    struct profile_tables *tables;
    struct comment *comment_parts; // see encoder/comments.h
    size_t comment_capacity, part_capacity;
};

// An empty profile, or NULL.
struct profile *profile_create(struct allocator *allocator, const struct profile_shape *shape);

// The first mapping added must be the executable's.
uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping);
uint32_t profile_add_location(struct profile *profile, const struct profile_location *location);
// Names a location that was added without lines. It is not merged with an equal one.
void profile_set_lines(struct profile *profile, struct profile_location *location,
                       const struct profile_line *lines, size_t count);
void profile_add_sample(struct profile *profile, const struct profile_sample *sample);
// The profile's own copy of a text.
const char *profile_keep_text(struct profile *profile, const char *text);

// A comment that may be true of many things starts with its subject and this mark, which is not
// shown. Those that differ only in their subjects become one line.
#define PROFILE_ABOUT "\x1f"
void profile_add_comment(struct profile *profile, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

// The hidden comment of a heap file. It gives the allocated bytes as they were counted, the
// standard error of that, and what the samples add up to. If they no longer do, some have been left
// out.
#define PROFILE_COUNTED_START "# allocated "
#define PROFILE_COUNTED_BYTES                                                                      \
    PROFILE_COUNTED_START "%" PRId64 ", error %" PRId64 ", sampled %" PRId64

// The made-up frame of the stacks that have no sample of their own, and the comment on them.
extern const struct profile_location profile_other_stacks;
void profile_admit_folding(struct profile *profile, size_t folded, size_t total);

// The column that `name` means, as pprof's -sample_index: a sample type or a number. NULL or "" is
// the default type, or else the last. -1 if there is no such column.
int profile_find_column(const struct profile *profile, const char *name);

// As pprof's total: the sum of the sizes of a column's values, whatever their signs.
int64_t profile_total(const struct profile *profile, size_t column);

// The sample's label with this key, or NULL.
const struct profile_label *profile_find_label(const struct profile_sample *sample,
                                               const char *key);

// Sums stop at the ends of the range, since another process may send any number.
static inline int64_t profile_sum(int64_t left, int64_t right) {
    int64_t sum;
    if (__builtin_add_overflow(left, right, &sum) || sum == INT64_MIN)
        return left < 0 || right < 0 ? -INT64_MAX : INT64_MAX;
    return sum;
}
