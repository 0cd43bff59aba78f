// Reads CPython's objects. One that is not of the expected type counts as a failed read.
#pragma once

#include "shim/runtimes/python/python.h"

// The object that a frame's field refers to. From 3.14 the field's lowest bits are flags.
SIGNAL_SAFE static inline uintptr_t python_objects_reference(struct peek *peek, uintptr_t field) {
    return peek_word(peek, field) & -sizeof field;
}

SIGNAL_SAFE static inline uintptr_t python_objects_type_of(struct peek *peek, uintptr_t object) {
    return peek_word(peek, object + python.layout->object_type);
}

// The string that `field` points to.
SIGNAL_SAFE struct host_text python_objects_string_at(struct peek *peek, uintptr_t field);

// Where an instance keeps an attribute's value, or 0.
SIGNAL_SAFE uintptr_t python_objects_find_attribute(struct peek *peek, uintptr_t object,
                                                    const char *name);
