#include "shim/runtimes/host_text.h"

#include "shim/support/hash.h"

enum { HIGH_SURROGATES = 0xd800, LOW_SURROGATES = 0xdc00, SURROGATE_COUNT = 0x400 };
enum { REPLACEMENT = 0xfffd, LAST_CHARACTER = 0x10ffff };
enum { WORD = sizeof(uintptr_t) };

uint64_t host_text_hash(struct peek *peek, uint64_t hash, struct host_text text) {
    size_t size = (size_t)(text.length < HOST_TEXT_LONGEST ? text.length : HOST_TEXT_LONGEST);
    uintptr_t at = text.address, end = at + size * text.width;
    hash += text.length;
    for (; end - at >= WORD && !peek->has_failed; at += WORD)
        hash = hash_word(hash, peek_word(peek, at));
    uint64_t rest = 0;
    if (at != text.address)
        rest = peek_word(peek, end - WORD);
    else
        for (; at < end && !peek->has_failed; at++)
            rest = rest << 8 | PEEK(uint8_t, peek, at);
    return hash_word(hash, rest);
}

uint32_t host_text_unit(struct peek *peek, struct host_text text, uint32_t index) {
    uintptr_t address = text.address + (uintptr_t)index * text.width;
    return text.width == 1   ? PEEK(uint8_t, peek, address)
           : text.width == 2 ? PEEK(uint16_t, peek, address)
                             : PEEK(uint32_t, peek, address);
}

static uint32_t take_unit(struct peek *peek, struct host_text *text) {
    uint32_t unit = host_text_unit(peek, *text, 0);
    text->address += text->width;
    text->length--;
    return unit;
}

bool host_text_is(struct peek *peek, struct host_text text, const char *ascii) {
    if (text.length != strlen(ascii))
        return false;
    while (text.length > 0)
        if (take_unit(peek, &text) != (uint8_t)*ascii++)
            return false;
    return true;
}

size_t host_text_take(struct peek *peek, struct host_text *text, char utf8[4]) {
    uint32_t code = take_unit(peek, text);
    if (code - HIGH_SURROGATES < SURROGATE_COUNT && text->length > 0 &&
        host_text_unit(peek, *text, 0) - LOW_SURROGATES < SURROGATE_COUNT)
        code = 0x10000 + (code - HIGH_SURROGATES) * SURROGATE_COUNT + take_unit(peek, text) -
               LOW_SURROGATES;
    if (code == 0 || code > LAST_CHARACTER || code - HIGH_SURROGATES < 2 * SURROGATE_COUNT)
        code = REPLACEMENT;
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        utf8[i] = (char)(0x80 | (code & 0x3f));
    utf8[0] = (char)(size == 1 ? code : 0xff00U >> size | code);
    return size;
}

size_t host_text_take_utf8(struct peek *peek, struct host_text *text, char utf8[4]) {
    uint32_t first = take_unit(peek, text);
    size_t size = first < 0x80 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4, taken = 1;
    while (taken < size && text->length > 0 && (host_text_unit(peek, *text, 0) & 0xc0) == 0x80)
        utf8[taken++] = (char)take_unit(peek, text);
    bool is_whole = taken == size && first != 0 && (first & 0xc0) != 0x80;
    utf8[0] = (char)(is_whole ? first : '?');
    return is_whole ? size : 1;
}

// A word at a time: each unit that is a line feed becomes 0, and then only its top bit is set.
struct text_point host_text_measure(struct peek *peek, struct host_text text) {
    if (text.length == 0)
        return (struct text_point){0};
    const unsigned bits = text.width * 8, units = WORD / text.width;
    const uint64_t ones = UINT64_MAX / ((UINT64_C(1) << bits) - 1);
    const uint64_t low_bits = ~(ones << (bits - 1));
    uint32_t count = 0, left_after_feed = text.length;
    uint64_t last_feeds = UINT64_C(1) << 63;
    for (; text.length >= units && !peek->has_failed; text.length -= units, text.address += WORD) {
        uint64_t word = peek_word(peek, text.address) ^ ones * '\n';
        uint64_t feeds = ~(((word & low_bits) + low_bits) | word | low_bits);
        count += (uint32_t)((feeds >> (bits - 1)) * ones >> (64 - bits));
        left_after_feed = feeds ? text.length - units : left_after_feed;
        last_feeds = feeds ? feeds : last_feeds;
    }
    struct text_point end = {count, left_after_feed + (unsigned)__builtin_clzll(last_feeds) / bits};
    while (text.length > 0 && !peek->has_failed)
        if (take_unit(peek, &text) == '\n')
            end = (struct text_point){end.line + 1, text.length};
    return end;
}
