// The frame of a compiled regular expression, named `RegExp: SOURCE` as by `node --cpu-prof`.
#include "shim/runtimes/node/v8.h"
#include "shim/support/utf8.h"

#include <string.h>

enum { WORD = sizeof(uintptr_t), LONGEST_NAME = 200 };

static const char PREFIX[] = "RegExp: ", CUT[] = UTF8_CUT_MARK;

// The expression is the ninth argument of its code, and so is on the stack. On x86-64 two other
// arguments come before it, and on arm64 ten saved registers. From node 23 it is only the
// expression's data.
static struct host_text find_source(struct peek *peek, uintptr_t fp) {
    struct v8_object object =
        v8_object_at(peek, fp + (uintptr_t)(ARCH_HAS_LINK_REGISTER ? 12 : 4) * WORD);
    if (object.type == v8.regexp_type)
        return v8_string_at(peek, object.address + v8.regexp_source);
    if (v8.regexp_data_type && object.type == v8.regexp_data_type)
        return v8_string_at(peek, object.address + v8.regexp_data_source);
    return (struct host_text){0};
}

bool v8_regexp_add(struct runtime_walk *walk, uintptr_t fp, bool is_certain) {
    struct peek *peek = &walk->peek;
    struct host_text source = find_source(peek, fp);
    if (!source.length && !is_certain)
        return false;
    char name[LONGEST_NAME + 4 + sizeof CUT];
    size_t size = sizeof PREFIX - 1;
    memcpy(name, PREFIX, size);
    while (source.length > 0 && size < LONGEST_NAME)
        size += host_text_take(peek, &source, name + size);
    if (source.length > 0 || size == sizeof PREFIX - 1) {
        memcpy(name + size, CUT, sizeof CUT);
        size += sizeof CUT - 1;
    }
    return v8_functions_put(
        walk, &(struct function){{(uintptr_t)name, (uint32_t)size, 1}, .is_name_utf8 = true});
}
