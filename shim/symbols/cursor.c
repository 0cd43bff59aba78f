#include "shim/symbols/cursor.h"

#include <string.h>

struct cursor cursor_take(struct cursor *cursor, uint64_t size) {
    uint64_t start = cursor->at;
    cursor_skip(cursor, size);
    return (struct cursor){cursor->section, cursor->failed ? cursor->at : start, cursor->at,
                           cursor->failed};
}

bool cursor_read(struct cursor *cursor, void *bytes, size_t size) {
    const struct section *section = cursor->section;
    for (uint8_t *next = bytes, *end = next + size; next < end;) {
        *next++ = cursor_byte(cursor); // which moves the window if it must
        uint64_t offset = cursor->at - section->window_start, count = (uint64_t)(end - next);
        if (cursor->failed || count > cursor->end - cursor->at)
            continue;
        count = count < section->window_size - offset ? count : section->window_size - offset;
        next = mempcpy(next, section->window + offset, count);
        cursor->at += count;
    }
    return !cursor->failed;
}

bool cursor_text(struct cursor *cursor, char *text, size_t size) {
    size_t length = 0;
    for (uint8_t byte; (byte = cursor_byte(cursor));)
        if (length + 1 < size)
            text[length++] = (char)byte;
    text[cursor->failed ? 0 : length] = '\0';
    return *text;
}
