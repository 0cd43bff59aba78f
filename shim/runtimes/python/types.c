#include "shim/runtimes/python/types.h"

#include <string.h>

enum { WORD = sizeof(uintptr_t), MAX_BASES = 16, MAX_MEMBERS = 16, LONGEST_NAME = 63 };

// A PyMemberDef, which is part of the stable ABI.
enum { MEMBER_OFFSET = 2 * WORD, MEMBER_SIZE = 5 * WORD };

static const struct {
    const char *name;
    uint32_t kinds;
} names[] = {
    {"_asyncio.Future", PYTHON_FUTURE | PYTHON_IN_C},
    {"_asyncio.Task", PYTHON_TASK},
    {"Future", PYTHON_FUTURE},
    {"Task", PYTHON_TASK},
    {"_GatheringFuture", PYTHON_GATHERING},
    {"TaskGroup", PYTHON_TASK_GROUP},
    {"_RunningLoopHolder", PYTHON_LOOP_HOLDER},
    {"coroutine", PYTHON_GENERATOR | PYTHON_COROUTINE},
    {"iterable_coroutine", PYTHON_GENERATOR},
    {"generator", PYTHON_GENERATOR},
    {"async_generator", PYTHON_GENERATOR},
    {"async_generator_asend", PYTHON_WRAPPER},
    {"async_generator_athrow", PYTHON_WRAPPER},
    {"anext_awaitable", PYTHON_WRAPPER},
    {"coroutine_wrapper", PYTHON_WRAPPER},
    {"TaskWakeupMethWrapper", PYTHON_WRAPPER},
    {"cell", PYTHON_WRAPPER},
    {"weakref", PYTHON_WRAPPER},
    {"weakref.ReferenceType", PYTHON_WRAPPER},
    {"_asyncio.FutureIter", PYTHON_FUTURE_ITERATOR},
    {"function", PYTHON_PLAIN_FUNCTION},
    {"cython_function_or_method", PYTHON_COMPILED_FUNCTION},
    {"builtin_function_or_method", PYTHON_BUILTIN},
    {"method", PYTHON_METHOD},
    {"functools.partial", PYTHON_PARTIAL},
    {"list", PYTHON_LIST},
    {"tuple", PYTHON_TUPLE},
    {"set", PYTHON_SET},
    {"int", PYTHON_INTEGER},
    {"NoneType", PYTHON_NONE},
};

static void copy_name(struct peek *peek, uintptr_t field, char name[LONGEST_NAME + 1]) {
    uintptr_t start = peek_word(peek, field);
    struct peek_bytes bytes = {start, start + LONGEST_NAME};
    for (int byte; start && (byte = peek_next(peek, &bytes)) > 0;)
        *name++ = (char)byte;
    *name = '\0';
}

bool python_types_is_named(struct peek *peek, uintptr_t field, const char *name) {
    char found[LONGEST_NAME + 1];
    copy_name(peek, field, found);
    return strcmp(found, name) == 0;
}

// Cython's types have the interpreter's names, from its version 3 after `_cython_3_0_1.`.
static uint32_t kinds_by_name(struct peek *peek, uintptr_t type) {
    char whole[LONGEST_NAME + 1];
    copy_name(peek, type + python.layout->type_name, whole);
    const char *dot = strchr(whole, '.');
    const char *name = dot && strncmp(whole, "_cython_", strlen("_cython_")) == 0 ? dot + 1 : whole;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (name[0] == names[i].name[0] && strcmp(name, names[i].name) == 0)
            return names[i].kinds;
    return 0;
}

// Their fields move between Cython's versions, but `cr_await`, `gi_code` and the like say where.
static bool find_members(struct peek *peek, struct python_type *type) {
    uintptr_t member = peek_word(peek, type->address + python.layout->type_members);
    for (int i = 0; member && i < MAX_MEMBERS && peek_word(peek, member);
         i++, member += MEMBER_SIZE) {
        char name[LONGEST_NAME + 1];
        copy_name(peek, member, name);
        const char *ending = strchr(name, '_');
        uint16_t offset = (uint16_t)peek_word(peek, member + MEMBER_OFFSET);
        if (ending && (strcmp(ending, "_await") == 0 || strcmp(ending, "_yieldfrom") == 0))
            type->awaited = offset;
        else if (ending && strcmp(ending, "_code") == 0)
            type->code = offset;
    }
    return type->awaited && type->code;
}

static struct python_type examine(struct peek *peek, uintptr_t address) {
    const struct python_layout *layout = python.layout;
    struct python_type type = {.address = address};
    uintptr_t base = address;
    for (int i = 0; base && i < MAX_BASES; i++, base = peek_word(peek, base + layout->type_base)) {
        uint32_t kinds = kinds_by_name(peek, base);
        type.kinds |= kinds;
        // From 3.13 a word of flags comes first.
        if (kinds & PYTHON_IN_C)
            type.task_fields = (uint16_t)(peek_word(peek, base + layout->type_basic_size) +
                                          (layout->minor >= 13 ? WORD : 0));
    }
    if (!(type.kinds & PYTHON_FUTURE))
        type.kinds &= ~(uint32_t)PYTHON_TASK;
    if (type.kinds & PYTHON_GENERATOR &&
        !runtime_range_has(python.code, peek_word(peek, address + layout->type_deallocate)))
        type.kinds = find_members(peek, &type) ? PYTHON_COMPILED : 0;
    return type;
}

struct python_type python_types_of(struct python_types *types, uintptr_t object) {
    uintptr_t address = object ? python_objects_type_of(types->peek, object) : 0;
    if (!address || types->peek->has_failed)
        return (struct python_type){0};
    struct python_type *known = &types->known[hash_word(0, address) % COUNT_OF(types->known)];
    if (known->address != address) {
        struct python_type type = examine(types->peek, address);
        *known = types->peek->has_failed ? (struct python_type){0} : type;
    }
    return *known;
}
