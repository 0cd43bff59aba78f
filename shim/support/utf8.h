// Text that may not be UTF-8, such as a thread's name cut inside a character.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct utf8_character {
    uint32_t code;
    const char *bytes; // its valid encoding
    size_t size;
};

// The character at `*text`, which moves past it. A byte that starts none is read as U+FFFD.
// The terminator is read as code 0.
struct utf8_character utf8_next(const char **text);

// What ends a text that we have cut short.
#define UTF8_CUT_MARK "\xe2\x80\xa6"

// For a text that was too long for `size` bytes, and has filled them: ends it with the mark, after
// a whole character.
void utf8_mark_cut(char *text, size_t size);
