// Reads a request from bytes in memory, which arrive `step` at a time.
#pragma once

#include "shim/server/http/request.h"

#include <string.h>

struct request_text {
    const char *bytes;
    size_t size, step;
};

static inline size_t request_text_supply(void *context, void *bytes, size_t size) {
    struct request_text *text = context;
    size = size < text->step ? size : text->step;
    size = size < text->size ? size : text->size;
    memcpy(bytes, text->bytes, size);
    text->bytes += size;
    text->size -= size;
    return size;
}

static inline struct request request_text_read(struct allocator *allocator,
                                               struct request_text text) {
    struct request request;
    request_start(&request, allocator, request_text_supply, &text);
    bool is_whole = request_read_head(&request) && request_read_body(&request);
    if (is_whole != (request.status == 0))
        __builtin_trap();
    request.context = NULL;
    return request;
}
