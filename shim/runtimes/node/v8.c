// V8's objects, arrays and strings.
#include "shim/runtimes/node/v8.h"

// The bits of a string's type.
enum { SEQUENTIAL, CONCATENATED, EXTERNAL, SLICED, THIN = 5, FORM_MASK = 7 };
enum { IS_ONE_BYTE = 8, IS_UNCACHED = 16 };

enum { MAX_STRING_LINKS = 4, WORD = sizeof(uintptr_t) };

struct v8 v8;

// A failed read only shows that the word was not a pointer, so it does not fail the caller's peek.
struct v8_object v8_object_at(struct peek *peek, uintptr_t field) {
    bool had_failed = peek->has_failed;
    uintptr_t word = field ? peek_word(peek, field) : 0;
    if (!v8_is_object(word) || word >> FRAME_ADDRESS_BITS)
        return (struct v8_object){0, -1};
    // A weak pointer has its second bit set too. An object that has moved starts with its address.
    uintptr_t address = word & -(uintptr_t)4, map = peek_word(peek, address);
    if (map && !v8_is_object(map))
        map = peek_word(peek, address = map);
    struct v8_object object = {0, -1};
    // Every map has a map, which is its own.
    uintptr_t meta = v8_is_object(map) ? peek_word(peek, map - 1) : 0;
    if (v8_is_object(meta) && peek_word(peek, meta - 1) == meta)
        object = (struct v8_object){address, PEEK(uint16_t, peek, map - 1 + v8.map_type)};
    peek->has_failed = had_failed;
    return object;
}

uintptr_t v8_item(struct peek *peek, uintptr_t array, int64_t index) {
    return array && index >= 0 && index < v8_integer(peek_word(peek, array + v8.array_length))
               ? array + v8.array_items + (uintptr_t)index * WORD
               : 0;
}

uint64_t v8_take_number(struct peek *peek, struct peek_bytes *bytes) {
    enum { HAS_MORE = 0x80 };
    uint64_t value = 0;
    int byte = HAS_MORE;
    for (int shift = 0; byte & HAS_MORE && shift < 64; shift += 7)
        value |= (uint64_t)((byte = peek_next(peek, bytes)) & (HAS_MORE - 1)) << shift;
    return value;
}

struct host_text v8_string_at(struct peek *peek, uintptr_t field) {
    uint32_t length = UINT32_MAX, skipped = 0;
    for (int link = 0; link < MAX_STRING_LINKS; link++) {
        struct v8_object string = v8_object_at(peek, field);
        if (!string.address || string.type >= v8.first_non_string)
            break;
        uint32_t own_length = PEEK(uint32_t, peek, string.address + v8.string_length);
        length = link == 0 ? own_length : length;
        if ((uint64_t)skipped + length > own_length)
            break;
        uint32_t width = string.type & IS_ONE_BYTE ? 1 : 2;
        uintptr_t start = 0;
        int form = string.type & FORM_MASK;
        field = string.address + v8.string_inner;
        if (form == SEQUENTIAL)
            start = string.address + v8.string_characters;
        else if (form == SLICED)
            skipped += (uint32_t)v8_integer(peek_word(peek, string.address + v8.slice_offset));
        else if (form == EXTERNAL && !(string.type & IS_UNCACHED))
            start = peek_word(peek, field + WORD);
        else if (form != CONCATENATED && form != THIN)
            break;
        if (start)
            return (struct host_text){start + (uintptr_t)skipped * width, length, width};
    }
    return (struct host_text){0};
}
