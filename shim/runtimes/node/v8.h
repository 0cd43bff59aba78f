// V8's heap, as node describes it for debuggers in its `v8dbg_` symbols.
//
// A collection may be moving any object while we read it. So each one's type is checked, and one of
// the wrong type reads as 0.
#pragma once

#include "shim/runtimes/runtime.h"

// Offsets in bytes, indexes of arrays, and the numbers of types. All zeros until we have attached.
extern struct v8 {
    int major;
    struct runtime_range module;
    int word_size, frame_function, frame_marker, wasm_marker, regexp_marker;
    int map_type, array_length, array_items;
    int first_non_string, string_length, string_characters, string_inner, slice_offset;
    int function_type, function_shared;
    int shared_type, shared_name, shared_script, debug_info_type;
    int scope_type, scope_local_count, scope_first_variable;
    int script_type, script_name, script_source, script_lines;
    int code_type, stream_type, stream_start, code_start, code_wrapper, bytecode_type;
    int code_deoptimization, code_positions, inlining_sites, literals;
    int regexp_type, regexp_source, regexp_data_type, regexp_data_source;
    int wasm_instance_type, wasm_module_type, wasm_code_size, wasm_code_index;
} v8 __attribute__((visibility("hidden")));

// The state of one walk.
struct v8_walk {
    size_t counted;  // bytes of source
    size_t joined;   // the depth of the last collector or regular expression, or 0
    size_t switches; // from one stack to another
};

// A line of more characters than this is minified code.
enum { V8_LONGEST_PLAIN_LINE = 500 };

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

// Takes an unsigned LEB128 number.
SIGNAL_SAFE uint64_t v8_take_number(struct peek *peek, struct peek_bytes *bytes);

// Empty unless `field` points to a string that is in one piece.
SIGNAL_SAFE struct host_text v8_string_at(struct peek *peek, uintptr_t field);

// Where a function starts, in a source that starts at `origin`, whose column counts from 0. The
// result's counts from 1, or is 0 if it is not needed. If the function is too far to count now,
// this gives zeros, and v8_lines_job tells the function soon afterwards.
SIGNAL_SAFE struct text_point v8_lines_find(struct runtime_walk *walk, frame function,
                                            struct host_text source, uint32_t position,
                                            struct text_point origin, bool needs_column);
SERVER_ONLY void v8_lines_job(void);

// Adds a function's frame. False if its texts can't be read.
SIGNAL_SAFE bool v8_functions_put(struct runtime_walk *walk, const struct function *function);

// Adds the frame of a SharedFunctionInfo, unless it is built in. False if it can't be read.
SIGNAL_SAFE bool v8_functions_add(struct runtime_walk *walk, uintptr_t shared);

// Adds the functions that the compiler has inlined into `shared` at this address, innermost first.
SIGNAL_SAFE void v8_inlining_add(struct runtime_walk *walk, uintptr_t shared, uintptr_t address);

// For Maglev's code: the inlining sites of the checks before and after an address, or -1 for each.
SIGNAL_SAFE void v8_exits_find_sites(struct runtime_walk *walk, uintptr_t start, uintptr_t address,
                                     int64_t sites[2]);

// Adds the frame of a regular expression. Unless the frame `is_certain` to be one, it returns false
// if it finds no source.
SIGNAL_SAFE bool v8_regexp_add(struct runtime_walk *walk, uintptr_t fp, bool is_certain);

// Adds the function of a frame that is marked as WebAssembly's. False if it can't be found.
SIGNAL_SAFE bool v8_wasm_add(struct runtime_walk *walk, const struct native_frame *native);

// Sets `name`, which is UTF-8, or empty if the module has none for this function. False if the
// bytes can't be read or the walk's work has run out. No other module may have had the same key.
SIGNAL_SAFE bool v8_wasm_names_find(struct runtime_walk *walk, struct peek_bytes module,
                                    uint64_t module_key, uint32_t index, struct host_text *name);

// Prepares to sample the heap, or says why not. `is_known` is false of a V8 that we can't read.
SERVER_ONLY void v8_heap_attach(const struct exports *exports, bool is_known);

// See runtime.note_mapping.
HOOK_SAFE bool v8_heap_note_mapping(uintptr_t caller, int flags,
                                    const struct runtime_heap_recorder *to);

// Set while the thread's stack is taken for an object.
extern THREAD_LOCAL bool v8_heap_is_taking_sample;

// See runtime_reader.is_collector.
SIGNAL_SAFE bool v8_collector_has(const struct module *module, struct runtime_range function);

// See runtime.split_perf_map_name.
SERVER_ONLY bool v8_split_perf_map_name(struct function_description *function);
