#include "shim/support/buffer.h"

#include <stdio.h>
#include <string.h>

// Most formatted pieces fit in this, and so are formatted once.
enum { USUAL_PIECE = 128 };

char *buffer_reserve(struct buffer *buffer, size_t size) {
    if (!allocator_reserve(buffer->allocator, &buffer->bytes, &buffer->capacity,
                           buffer->size + size + 1, 1))
        return NULL;
    return buffer->bytes + buffer->size;
}

void buffer_resize(struct buffer *buffer, size_t size) {
    buffer->size = size;
    if (buffer->bytes)
        buffer->bytes[size] = '\0';
}

bool buffer_flush(struct buffer *buffer) {
    if (buffer->sink && buffer->size >= BUFFER_FLUSH_SIZE) {
        buffer->is_closed = buffer->is_closed || buffer->allocator->failed ||
                            !buffer->sink(buffer->context, buffer->bytes, buffer->size);
        buffer_resize(buffer, 0);
    }
    return !buffer->is_closed && !buffer->allocator->failed;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size) {
    char *end = size ? buffer_reserve(buffer, size) : NULL;
    if (!end)
        return;
    memcpy(end, bytes, size);
    buffer_resize(buffer, buffer->size + size);
}

void buffer_append_text(struct buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

void buffer_format_list(struct buffer *buffer, const char *format, va_list arguments) {
    size_t reserved = USUAL_PIECE;
    for (char *end; (end = buffer_reserve(buffer, reserved));) {
        va_list copy;
        va_copy(copy, arguments);
        int length = vsnprintf(end, reserved + 1, format, copy);
        va_end(copy);
        if (length < 0)
            break;
        if ((size_t)length <= reserved) {
            buffer->size += (size_t)length;
            break;
        }
        reserved = (size_t)length;
    }
    buffer_resize(buffer, buffer->size);
}

void buffer_format(struct buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(buffer, format, arguments);
    va_end(arguments);
}
