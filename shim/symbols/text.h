// Names and paths. They are interned, because thousands of addresses share a few of them.
#pragma once

#include "shim/base/context.h"
#include "shim/support/intern.h"

// No name or path is longer, with its NUL.
enum { TEXT_SIZE = 4096 };

// An empty table for them.
SERVER_ONLY static inline struct intern text_table(struct allocator *allocator) {
    return (struct intern){.allocator = allocator, .longest = TEXT_SIZE - 1};
}
