// What kind of object something is, by the names of its type and of that type's bases. Names serve
// where addresses can't, since asyncio's types and Cython's are not exported.
#pragma once

#include "shim/runtimes/python/objects.h"

// An object may be of several kinds.
enum python_kind {
    PYTHON_FUTURE = 1 << 0,
    PYTHON_TASK = 1 << 1,
    PYTHON_IN_C = 1 << 2, // of a future: its fields are _asyncio's, and not attributes
    PYTHON_GATHERING = 1 << 3,
    PYTHON_TASK_GROUP = 1 << 4,
    PYTHON_LOOP_HOLDER = 1 << 5,

    PYTHON_GENERATOR = 1 << 6, // the interpreter's own, of any sort
    PYTHON_COROUTINE = 1 << 7,
    PYTHON_COMPILED = 1 << 8, // a generator of Cython's, of any sort
    PYTHON_WRAPPER = 1 << 9,  // it stands for the object in its first field
    PYTHON_FUTURE_ITERATOR = 1 << 10,

    PYTHON_PLAIN_FUNCTION = 1 << 11,
    PYTHON_COMPILED_FUNCTION = 1 << 12,
    PYTHON_BUILTIN = 1 << 13,
    PYTHON_METHOD = 1 << 14,
    PYTHON_PARTIAL = 1 << 15,

    PYTHON_LIST = 1 << 16,
    PYTHON_TUPLE = 1 << 17,
    PYTHON_SET = 1 << 18,
    PYTHON_INTEGER = 1 << 19,
    PYTHON_NONE = 1 << 20,
};

struct python_type {
    uintptr_t address;
    uint32_t kinds;
    union {
        uint16_t task_fields; // of a task in C: where those start that a future lacks
        struct {
            uint16_t awaited, code; // of a compiled generator: where those fields are
        };
    };
};

// Remembers types by their addresses, so it must not be kept for long. Start it with only `peek`.
struct python_types {
    struct peek *peek;
    struct python_type known[64];
};

// All zeros if the object is 0.
SERVER_ONLY struct python_type python_types_of(struct python_types *types, uintptr_t object);

// True if the object is of any of these kinds.
SERVER_ONLY static inline bool python_types_is(struct python_types *types, uintptr_t object,
                                               uint32_t kinds) {
    return python_types_of(types, object).kinds & kinds;
}

// True if `field` points to this C string.
SERVER_ONLY bool python_types_is_named(struct peek *peek, uintptr_t field, const char *name);
