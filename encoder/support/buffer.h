// Bytes that grow. An append that finds no memory does nothing, and the allocator remembers it.
#pragma once

#include "encoder/support/allocator.h"

#include <stdarg.h>

// Start one as `{.allocator = allocator}`. Once it holds anything, a NUL follows the last byte.
struct buffer {
    struct allocator *allocator;
    char *bytes;
    size_t size;
    size_t capacity;
};

// Room for `size` more bytes at the end, or NULL. Follow it with buffer_resize.
char *buffer_reserve(struct buffer *buffer, size_t size);

// Sets the size, to no more than has been reserved.
void buffer_resize(struct buffer *buffer, size_t size);

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_append_text(struct buffer *buffer, const char *text);
void buffer_format(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void buffer_format_list(struct buffer *buffer, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

// The contents as a string; never NULL.
static inline const char *buffer_text(const struct buffer *buffer) {
    return buffer->bytes ? buffer->bytes : "";
}
