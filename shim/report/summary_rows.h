// The few rows of a summary's section. A flat row such as `futex` or `nginx+0x4a10` tells a reader
// nothing, so each sample goes to its innermost function that is the program's own and has a name.
#pragma once

#include "encoder/profile.h"
#include "shim/base/context.h"

enum { SUMMARY_ROWS_MAX = 5 };

// The name of code that is in no module, which also stands for its module.
#define SUMMARY_ROWS_GENERATED "[unknown]"

struct summary_row {
    const char *name;
    int64_t values[PROFILE_MAX_VALUES];
    const struct profile_sample *largest;
    // What it called for most of that, and how much: a library's function, or a module's nameless
    // code. NULL if most is in the function itself.
    const char *callee;
    int64_t in_callee;
    bool is_callee_module;
};

struct summary_rows {
    int64_t total;
    struct summary_row rows[SUMMARY_ROWS_MAX]; // largest first; each has 1% at least
    size_t count;
    const char *nameless; // a module whose nameless code has much of the total, or NULL
};

// It works in the profile's allocator.
SERVER_ONLY struct summary_rows summary_rows_find(const struct profile *profile, size_t column);

// `name` in `most` bytes at most. Template arguments go first, then parameters, then outer scopes.
SERVER_ONLY const char *summary_rows_shorten(struct allocator *allocator, const char *name,
                                             size_t most);
