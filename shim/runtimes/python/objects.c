#include "shim/runtimes/python/objects.h"

enum { WORD = sizeof(uintptr_t) };

// Py_TPFLAGS_UNICODE_SUBCLASS, which is part of the stable ABI.
enum { IS_KIND_OF_STRING = 1 << 28 };

// No threading.Thread has more, and a module's name comes first in its globals.
enum { MAX_ATTRIBUTES = 128, MAX_MODULES = 1 << 15 };

struct host_text python_objects_string_at(struct peek *peek, uintptr_t field) {
    const struct python_layout *layout = python.layout;
    uintptr_t string = peek_word(peek, field), type = python_objects_type_of(peek, string);
    uint32_t state = PEEK(uint32_t, peek, string + layout->string_state);
    struct host_text text = {string + layout->string_ascii_data,
                             (uint32_t)peek_word(peek, string + layout->string_length),
                             state >> layout->string_kind_shift & 7};
    if (unlikely(type != python.string_type &&
                 !(peek_word(peek, type + layout->type_flags) & IS_KIND_OF_STRING)) ||
        unlikely(text.width != 1 && text.width != 2 && text.width != 4)) {
        peek->has_failed = true;
        return (struct host_text){0};
    }
    if (unlikely(!(state >> layout->string_compact_shift & 1)))
        text.address = peek_word(peek, string + layout->string_compact_data);
    else if (unlikely(!(state >> layout->string_ascii_shift & 1)))
        text.address = string + layout->string_compact_data;
    return text;
}

// Instances of one class share their keys, and then the values are in an array of their own.
struct attributes {
    uintptr_t keys, values;
};

static struct attributes read_dictionary(struct peek *peek, uintptr_t dict) {
    if (!dict)
        return (struct attributes){0};
    return (struct attributes){peek_word(peek, dict + python.layout->dict_keys),
                               peek_word(peek, dict + python.layout->dict_values)};
}

static struct attributes find_attributes(struct peek *peek, uintptr_t object) {
    const struct python_layout *layout = python.layout;
    uintptr_t type = python_objects_type_of(peek, object), values = 0;
    intptr_t offset = (intptr_t)peek_word(peek, type + layout->type_dict_offset);
    if (offset == 0)
        return (struct attributes){0};
    if (offset > 0 || !layout->object_dict)
        return read_dictionary(peek, peek_word(peek, object + offset));
    uintptr_t dict = peek_word(peek, object + layout->object_dict);
    if (dict % 2) // as 3.12 marks a pointer to the values
        values = dict + 1;
    else if (dict)
        return read_dictionary(peek, dict);
    else if (layout->object_values)
        values = peek_word(peek, object + layout->object_values);
    else if (peek_word(peek, type + layout->type_flags) & (uintptr_t)layout->inline_values_flag)
        values = object + peek_word(peek, type + layout->type_basic_size);
    return (struct attributes){values ? peek_word(peek, type + layout->type_shared_keys) : 0,
                               values};
}

// A key may have been deleted, or be no string.
static bool is_key(struct peek *peek, uintptr_t field, const char *name) {
    uintptr_t key = peek_word(peek, field);
    return key && python_objects_type_of(peek, key) == python.string_type &&
           host_text_is(peek, python_objects_string_at(peek, field), name);
}

static uintptr_t find_value(struct peek *peek, struct attributes attributes, const char *name,
                            uintptr_t limit) {
    if (!attributes.keys)
        return 0;
    const struct python_layout *layout = python.layout;
    uintptr_t keys = attributes.keys, count = peek_word(peek, keys + layout->keys_count);
    uintptr_t slots = layout->keys_size ? peek_word(peek, keys + layout->keys_size) : 0;
    uintptr_t index_bytes = slots ? slots * (slots <= UINT8_MAX    ? 1
                                             : slots <= UINT16_MAX ? 2
                                                                   : 4)
                                  : (uintptr_t)1
                                        << PEEK(uint8_t, peek, keys + layout->keys_index_size) % 32;
    // An entry is a key and a value. A hash comes first, unless all the keys are known as strings.
    bool has_hashes = !layout->keys_kind || PEEK(uint8_t, peek, keys + layout->keys_kind) == 0;
    uintptr_t key = keys + layout->keys_indexes + index_bytes + (has_hashes ? WORD : 0);
    for (uintptr_t i = 0; i < count && i < limit && !peek->has_failed;
         i++, key += has_hashes ? 3 * WORD : 2 * WORD)
        if (is_key(peek, key, name))
            return attributes.values ? attributes.values + layout->values_items + i * WORD
                                     : key + WORD;
    return 0;
}

uintptr_t python_objects_find_attribute(struct peek *peek, uintptr_t object, const char *name) {
    return find_value(peek, find_attributes(peek, object), name, MAX_ATTRIBUTES);
}

uintptr_t python_objects_find_item(struct peek *peek, uintptr_t dict, const char *key) {
    return find_value(peek, read_dictionary(peek, dict), key, MAX_ATTRIBUTES);
}

uintptr_t python_objects_find_module(struct peek *peek, uintptr_t interpreter, const char *name) {
    uintptr_t modules = peek_word(peek, interpreter + python.interpreter_modules);
    return python_objects_at(peek,
                             find_value(peek, read_dictionary(peek, modules), name, MAX_MODULES));
}
