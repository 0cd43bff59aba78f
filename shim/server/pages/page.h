// What the pages share. Each is one document that loads no other file, and is put together from
// the .html, .css and .js files here, which are embedded at build time.
#pragma once

#include "shim/base/context.h"
#include "shim/support/buffer.h"

#define PAGE_CONTENT_TYPE "text/html; charset=utf-8"

// The value of Content-Security-Policy: it admits our own scripts and styles, by their hashes, and
// nothing else. Each page repeats it, so that a saved copy is held to it too.
extern const char page_policy[];

// What stands in for {{name}}: `text`, which is escaped, or else `markup`, which is not.
struct page_field {
    const char *name;
    const char *text;
    const char *markup;
};

// Appends `pattern`, with each {{name}} replaced by that field, or else by the embedded file of
// that name. The fields end at one without a name.
SERVER_ONLY void page_fill(struct buffer *page, const char *pattern,
                           const struct page_field *fields);

#define PAGE_FILL(page, pattern, ...)                                                              \
    page_fill(page, pattern, (const struct page_field[]){__VA_ARGS__, {0}})
