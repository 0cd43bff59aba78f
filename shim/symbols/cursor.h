// Reading a section from left to right. This is the only code that touches a file's bytes.
//
// A read past the end gives zeros and sets `failed`, which stays set, so a parser checks once when
// it has read a whole record. Both of our processors are little-endian, as their files are.
#pragma once

#include "shim/symbols/section.h"

struct cursor {
    struct section *section;
    uint64_t at, end; // `at` is never past `end`
    bool failed;
};

SERVER_ONLY static inline void cursor_fail(struct cursor *cursor) {
    cursor->failed = true;
    cursor->at = cursor->end;
}

SERVER_ONLY static inline bool cursor_has_more(const struct cursor *cursor) {
    return cursor->at < cursor->end;
}

SERVER_ONLY static inline void cursor_skip(struct cursor *cursor, uint64_t size) {
    if (size <= cursor->end - cursor->at)
        cursor->at += size;
    else
        cursor_fail(cursor);
}

// From `offset` to the section's end.
SERVER_ONLY static inline struct cursor cursor_at(struct section *section, uint64_t offset) {
    struct cursor cursor = {.section = section, .end = section->size};
    cursor_skip(&cursor, offset);
    return cursor;
}

SERVER_ONLY static inline uint8_t cursor_byte(struct cursor *cursor) {
    struct section *section = cursor->section;
    if (unlikely(!cursor_has_more(cursor)) ||
        (unlikely(cursor->at - section->window_start >= section->window_size) &&
         !section_show(section, cursor->at))) {
        cursor_fail(cursor);
        return 0;
    }
    return section->window[cursor->at++ - section->window_start];
}

// An unsigned number of up to 8 bytes.
SERVER_ONLY static inline uint64_t cursor_number(struct cursor *cursor, unsigned size) {
    uint64_t number = 0;
    for (unsigned i = 0; i < size; i++)
        number |= (uint64_t)cursor_byte(cursor) << (8 * i % 64);
    return number;
}

// LEB128: seven bits a byte, of which the top bit says that more follow.
SERVER_ONLY static inline uint64_t cursor_varying(struct cursor *cursor, bool is_signed) {
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_byte(cursor);
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && byte >= 0x40 ? number | UINT64_MAX << shift << 7 : number;
    }
    cursor_fail(cursor);
    return 0;
}

SERVER_ONLY static inline uint64_t cursor_unsigned(struct cursor *cursor) {
    return cursor_varying(cursor, false);
}

// In two's complement, so that sums wrap and never overflow.
SERVER_ONLY static inline uint64_t cursor_signed(struct cursor *cursor) {
    return cursor_varying(cursor, true);
}

// Splits off the next `size` bytes.
SERVER_ONLY struct cursor cursor_take(struct cursor *cursor, uint64_t size);

// False if it has failed.
SERVER_ONLY bool cursor_read(struct cursor *cursor, void *bytes, size_t size);

// Reads past a NUL, and keeps as much as fits in `size`. False if that is nothing, or it has
// failed.
SERVER_ONLY bool cursor_text(struct cursor *cursor, char *text, size_t size);
