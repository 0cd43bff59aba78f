// Strings kept once each, as valid UTF-8, and numbered from 1. The empty string is number 0.
#pragma once

#include "shim/support/buffer.h"
#include "shim/support/index.h"

// Start one as `{.allocator = allocator, .longest = bytes}`.
struct intern {
    struct allocator *allocator;
    size_t longest; // longer strings are cut, and end in a mark
    const char **texts;
    size_t count, capacity;
    struct index index;
    struct buffer repaired;
};

// The number of `text`, which is copied if it is new. 0 for NULL, and if there is no memory.
uint32_t intern_add(struct intern *table, const char *text);

static inline const char *intern_text(const struct intern *table, uint32_t number) {
    return number ? table->texts[number - 1] : "";
}

// The table's own copy of `text`; "" if there is no memory.
static inline const char *intern_keep(struct intern *table, const char *text) {
    return intern_text(table, intern_add(table, text));
}
