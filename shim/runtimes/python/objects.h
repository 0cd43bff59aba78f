// Reads CPython's objects. One that is not of the expected type counts as a failed read.
#pragma once

#include "shim/runtimes/python/python.h"

// The object that a frame's field refers to. From 3.14 the field's lowest bits are flags.
SIGNAL_SAFE static inline uintptr_t python_objects_reference(struct peek *peek, uintptr_t field) {
    return peek_word(peek, field) & -sizeof field;
}

// The object in a field that one of the functions below has found, or 0 if it found none.
SIGNAL_SAFE static inline uintptr_t python_objects_at(struct peek *peek, uintptr_t field) {
    return field ? peek_word(peek, field) : 0;
}

// The first field after an object's header.
SIGNAL_SAFE static inline uintptr_t python_objects_body(uintptr_t object) {
    return object + python.layout->object_size;
}

SIGNAL_SAFE static inline uintptr_t python_objects_type_of(struct peek *peek, uintptr_t object) {
    return peek_word(peek, object + python.layout->object_type);
}

// From 3.12, each call of the evaluator keeps a dummy frame on the native stack, as the caller of
// its group.
SIGNAL_SAFE static ALWAYS_INLINE bool python_objects_is_entry_frame(struct peek *peek,
                                                                    uintptr_t record) {
    const struct python_layout *layout = python.layout;
    return layout->frame_owner &&
           PEEK(uint8_t, peek, record + layout->frame_owner) >= layout->first_entry_owner;
}

// The frame that `field` points to, or 0 if no function is left to be found there. From 3.15 a
// thread's frames end in a dummy that is always there.
SIGNAL_SAFE static ALWAYS_INLINE uintptr_t python_objects_frame_at(struct peek *peek,
                                                                   uintptr_t field) {
    uintptr_t record = peek_word(peek, field);
    return python.layout->minor >= 15 && record && python_objects_is_entry_frame(peek, record) &&
                   !peek_word(peek, record + python.layout->frame_previous)
               ? 0
               : record;
}

// The string that `field` points to.
SIGNAL_SAFE struct host_text python_objects_string_at(struct peek *peek, uintptr_t field);

// Where an instance keeps an attribute's value, or 0.
SIGNAL_SAFE uintptr_t python_objects_find_attribute(struct peek *peek, uintptr_t object,
                                                    const char *name);

// That value, or 0. The object may be 0.
SIGNAL_SAFE static inline uintptr_t python_objects_attribute(struct peek *peek, uintptr_t object,
                                                             const char *name) {
    return object ? python_objects_at(peek, python_objects_find_attribute(peek, object, name)) : 0;
}

// The first argument of a frame of this code, or 0 if it takes none.
SIGNAL_SAFE static inline uintptr_t
python_objects_first_argument(struct peek *peek, uintptr_t record, uintptr_t code) {
    const struct python_layout *layout = python.layout;
    return PEEK(int32_t, peek, code + layout->code_argument_count) > 0
               ? python_objects_reference(peek, record + layout->frame_locals)
               : 0;
}

// Where a dictionary keeps the value of one of its first keys, or 0.
SIGNAL_SAFE uintptr_t python_objects_find_item(struct peek *peek, uintptr_t dict, const char *key);

// A module in an interpreter's sys.modules, or 0. It goes through them one by one.
SERVER_ONLY uintptr_t python_objects_find_module(struct peek *peek, uintptr_t interpreter,
                                                 const char *name);

// The name of a frame's module, if its function's name is too common to stand alone. It is empty
// for the main script.
SIGNAL_SAFE struct host_text python_modules_find(struct peek *peek, uintptr_t record,
                                                 struct host_text name);
