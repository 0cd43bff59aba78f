#include "shim/support/utf8.h"

#include <string.h>

enum { FIRST_SURROGATE = 0xd800, LAST_SURROGATE = 0xdfff, LAST_CODE = 0x10ffff };

static const struct utf8_character REPLACEMENT = {0xfffd, "\xef\xbf\xbd", 3};

struct utf8_character utf8_next(const char **text) {
    static const uint32_t smallest_of_size[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const char *start = (*text)++;
    const unsigned char *bytes = (const unsigned char *)start;
    if (bytes[0] < 0x80)
        return (struct utf8_character){bytes[0], start, 1};
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return REPLACEMENT;
    size_t size = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7f >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return REPLACEMENT;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < smallest_of_size[size] || code > LAST_CODE ||
        (code >= FIRST_SURROGATE && code <= LAST_SURROGATE))
        return REPLACEMENT;
    *text = start + size;
    return (struct utf8_character){code, start, size};
}

void utf8_mark_cut(char *text, size_t size) {
    char *end = text + size - sizeof UTF8_CUT_MARK;
    for (int back = 0; back < 3 && end > text && (*end & 0xc0) == 0x80; back++)
        end--;
    memcpy(end, UTF8_CUT_MARK, sizeof UTF8_CUT_MARK);
}
