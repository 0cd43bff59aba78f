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
    uint64_t offset = cursor->at - section->window_start;
    if (offset < section->window_size && size <= section->window_size - offset &&
        size <= cursor->end - cursor->at) {
        memcpy(bytes, section->window + offset, size);
        cursor->at += size;
    } else {
        for (size_t i = 0; i < size; i++)
            ((uint8_t *)bytes)[i] = cursor_byte(cursor);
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
