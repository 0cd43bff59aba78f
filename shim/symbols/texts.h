// A set of strings, each kept once: thousands of addresses share a few names and paths.
#pragma once

#include "encoder/support/index.h"
#include "shim/base/context.h"

// No name or path is longer, with its NUL.
enum { TEXT_SIZE = 4096 };

// Start one as `{.allocator = allocator}`.
struct texts {
    struct allocator *allocator;
    struct index index;
    const char **items;
    size_t capacity;
};

// The set's copy of `text`; "" if there is no memory. Never yields.
SERVER_ONLY const char *texts_keep(struct texts *texts, const char *text);
