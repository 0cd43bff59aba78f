// V8's heap, as node describes it for debuggers in its `v8dbg_` symbols.
//
// A collection may be moving any object while we read it. So each one's type is checked, and one of
// the wrong type reads as 0.
#pragma once

#include "shim/runtimes/runtime.h"

// Offsets in bytes, indexes of arrays, and the numbers of types. All zeros until we have attached.
extern struct v8 {
    int major;
    int word_size, frame_function, frame_marker, wasm_marker, regexp_marker;
    int map_type, array_length, array_items;
    int first_non_string, string_length, string_characters, string_inner, slice_offset;
    int function_type, function_shared;
    int shared_type, shared_name, shared_script, debug_info_type;
    int scope_type, scope_local_count, scope_first_variable;
    int script_type, script_name, script_source;
    int code_type, stream_type, stream_start, code_start, code_wrapper, bytecode_type;
    int code_deoptimization, code_positions, inlining_sites, literals;
} v8 __attribute__((visibility("hidden")));

// A word is a small integer in its top half, or else a pointer plus 1.
SIGNAL_SAFE static inline bool v8_is_object(uintptr_t word) {
    return word % 2;
}

SIGNAL_SAFE static inline int32_t v8_integer(uintptr_t word) {
    return (int32_t)(word >> 32);
}

struct v8_object {
    uintptr_t address; // 0 if it is not one
    int type;
};

// The object that `field` points to, wherever it is now.
SIGNAL_SAFE struct v8_object v8_object_at(struct peek *peek, uintptr_t field);

// Its address, if it has this type.
SIGNAL_SAFE static inline uintptr_t v8_typed_at(struct peek *peek, uintptr_t field, int type) {
    struct v8_object object = v8_object_at(peek, field);
    return object.type == type ? object.address : 0;
}

// The address of an array's item, or 0 if the index is out of bounds.
SIGNAL_SAFE uintptr_t v8_item(struct peek *peek, uintptr_t array, int64_t index);

// Empty unless `field` points to a string that is in one piece.
SIGNAL_SAFE struct host_text v8_string_at(struct peek *peek, uintptr_t field);

// The line at which a function starts, in a source that starts at `first_line`. If that is too far
// to count now, it gives 0, and v8_lines_job gives the function its line soon afterwards.
SIGNAL_SAFE uint32_t v8_lines_find(struct runtime_walk *walk, frame function,
                                   struct host_text source, uint32_t position, uint32_t first_line);
SERVER_ONLY void v8_lines_job(void);

// Adds the frame of a SharedFunctionInfo, unless it is built in. False if it can't be read.
SIGNAL_SAFE bool v8_functions_add(struct runtime_walk *walk, uintptr_t shared);

// Adds the functions that the compiler has inlined into `shared` at this address, innermost first.
SIGNAL_SAFE void v8_inlining_add(struct runtime_walk *walk, uintptr_t shared, uintptr_t address);

// See runtime.split_perf_map_name.
SERVER_ONLY bool v8_split_perf_map_name(struct function_description *function);
