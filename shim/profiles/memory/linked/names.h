// What the entries of jemalloc, tcmalloc, mimalloc and redis's zmalloc are called.
#pragma once

#include "shim/profiles/memory/linked/calls.h"

// A name is a prefix, a stem, and any number of words such as `_aligned`. The prefix tells which
// stems there are.
enum names_family {
    NAMES_LIBC = 1,
    NAMES_JEMALLOC = 2,
    NAMES_TCMALLOC = 4,
    NAMES_MIMALLOC = 8,
    NAMES_HEAP = 16, // mimalloc's, which take a heap first
    NAMES_REDIS = 32,
    NAMES_CXX = 64,
};

struct names_prefix {
    const char *text;
    size_t length;
    enum names_family family;
};

// What a function of this name does, or NULL if it is no entry.
HOOK_SAFE const struct calls_form *names_match(const struct names_prefix *prefix, const char *name);

extern const struct calls_form names_free;
