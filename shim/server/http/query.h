// A request's parameters: from its URL, a form or a JSON object.
#pragma once

#include "shim/base/context.h"
#include "shim/support/allocator.h"

enum { QUERY_MAX = 64 };

// Start one as `{.allocator = allocator}`. Names and values are decoded and trimmed.
struct query {
    struct allocator *allocator;
    struct query_pair {
        const char *name, *value;
    } pairs[QUERY_MAX];
    size_t count;
};

// Each adds to `query`, and gives NULL or a line on what is wrong.
SERVER_ONLY const char *query_add_form(struct query *query, const char *text);
SERVER_ONLY const char *query_add_json(struct query *query, const char *text);

// The byte that `text` starts with an escape for, such as %20, or -1.
SERVER_ONLY int query_escaped_byte(const char *text);

// The first value under `name`. NULL if there is none or it is empty, which is the same to Go.
SERVER_ONLY const char *query_get(const struct query *query, const char *name);
