// The name of a WebAssembly function, from the `name` section of its module's bytes.
#include "shim/runtimes/node/v8.h"
#include "shim/support/hash.h"

enum { HEADER_SIZE = 8, CUSTOM_SECTION = 0, FUNCTION_NAMES = 1, MAX_SECTIONS = 64 };

// Names are listed in order of index, and can be passed only one at a time. So a search leaves a
// mark as it enters each group of indexes, and starts from the last mark that others have left.
enum { GROUP_SIZE = 64, WORK_OF_A_NAME = 4 };

// An entry's offset in the list, and above it the bits of a hash of the module and the group.
static SPARSE _Atomic uint64_t marks[1 << 12];

// Takes a size, and then that many bytes.
static struct peek_bytes take_part(struct peek *peek, struct peek_bytes *bytes) {
    uint64_t size = v8_take_number(peek, bytes);
    uintptr_t start = bytes->at;
    bytes->at = size < bytes->end - start ? start + size : bytes->end;
    return (struct peek_bytes){start, bytes->at};
}

static struct host_text text_of(struct peek_bytes bytes) {
    return (struct host_text){bytes.at, (uint32_t)(bytes.end - bytes.at), 1};
}

// Takes sections, or subsections, until one has this id and starts with this name, if it is given.
static struct peek_bytes find_section(struct peek *peek, struct peek_bytes bytes, int id,
                                      const char *name) {
    for (int i = 0, found; i < MAX_SECTIONS && (found = peek_next(peek, &bytes)) >= 0; i++) {
        struct peek_bytes section = take_part(peek, &bytes);
        if (found == id && (!name || host_text_is(peek, text_of(take_part(peek, &section)), name)))
            return section;
    }
    return (struct peek_bytes){0};
}

static _Atomic uint64_t *mark_of(uint64_t module_key, uint64_t group) {
    return &marks[(module_key + group) % COUNT_OF(marks)];
}

static uint64_t check_of(uint64_t module_key, uint64_t group) {
    return hash_word(module_key, group) >> 32 | 1;
}

bool v8_wasm_names_find(struct runtime_walk *walk, struct peek_bytes module, uint64_t module_key,
                        uint32_t index, struct host_text *name) {
    struct peek *peek = &walk->peek;
    module.at += HEADER_SIZE;
    struct peek_bytes list = find_section(peek, find_section(peek, module, CUSTOM_SECTION, "name"),
                                          FUNCTION_NAMES, NULL);
    v8_take_number(peek, &list); // how many there are
    uintptr_t first = list.at;
    uint64_t group = list.at < list.end ? index / GROUP_SIZE : 0;
    for (; group > 0; group--) {
        uint64_t mark = *mark_of(module_key, group);
        if (mark >> 32 == check_of(module_key, group)) {
            list.at += (uint32_t)mark;
            break;
        }
    }
    *name = (struct host_text){0};
    while (list.at < list.end && !peek->has_failed) {
        if ((walk->work_left -= WORK_OF_A_NAME) < 0)
            return false;
        uint64_t offset = list.at - first, listed = v8_take_number(peek, &list);
        struct host_text text = text_of(take_part(peek, &list));
        if (listed / GROUP_SIZE > group && !peek->has_failed) {
            group = listed / GROUP_SIZE;
            *mark_of(module_key, group) = check_of(module_key, group) << 32 | offset;
        }
        if (listed == index)
            *name = text;
        if (listed >= index)
            break;
    }
    return !peek->has_failed;
}
