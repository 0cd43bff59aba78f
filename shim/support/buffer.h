// Bytes that grow. An append that finds no memory does nothing, and the allocator remembers it.
#pragma once

#include "shim/support/allocator.h"

#include <stdarg.h>

// Start one as `{.allocator = allocator}`. Once it holds anything, a NUL follows the last byte.
struct buffer {
    struct allocator *allocator;
    char *bytes;
    size_t size;
    size_t capacity;

    // If set, takes the bytes at a buffer_flush. It returns false if there is no use in sending
    // more.
    bool (*sink)(void *context, const void *bytes, size_t size);
    void *context;
    bool is_closed; // the sink has said so
};

// A writer of a long text calls this between records. Once the buffer holds this much, it is
// emptied into its sink. False if the writer may as well stop.
enum { BUFFER_FLUSH_SIZE = 1 << 20 };
bool buffer_flush(struct buffer *buffer);

// A pointer to `size` free bytes at the end, or NULL. After filling them, call buffer_resize.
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
