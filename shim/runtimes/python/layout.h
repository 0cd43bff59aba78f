// Where one version of CPython keeps things, as offsets in bytes. A field that the version lacks
// is 0. scripts/python-layouts makes the table from the interpreters' own headers.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct python_layout {
    int minor;
    bool is_free_threaded;

    int runtime_interpreters, interpreter_next;
    // From 3.13 these three may differ between patch releases, so each is instead the place in
    // _PyRuntime that says what it is.
    int interpreter_threads, interpreter_collector, collector_collecting;
    int state_interpreter, state_next, state_thread, state_frame, state_c_frame;
    int c_frame_frame, c_frame_previous;

    int frame_previous, frame_code, frame_instruction, frame_locals, frame_globals;
    int frame_is_entry, frame_owner, frame_bytecode_index;
    int first_entry_owner; // owners from this on mark the frame that an evaluator was entered by

    int code_size, code_name, code_file, code_first_line, code_lines;
    int code_instructions, code_bytecodes, bytecodes_entries;

    int object_type, object_size, bytes_data;
    int type_basic_size, type_flags, type_dict_offset, type_shared_keys;
    int string_length, string_state, string_ascii_data, string_compact_data;
    int string_kind_shift, string_compact_shift, string_ascii_shift;

    int object_dict, object_values, inline_values_flag; // the first two are negative
    int dict_keys, dict_values, values_items;
    int keys_size, keys_index_size, keys_kind, keys_count, keys_indexes;

    int type_name, type_base, type_members, type_deallocate, type_free;
    int tuple_items, list_items, set_used, set_mask, set_table;
    int function_name, function_closure, builtin_self, method_self;

    // From 3.11 a generator holds its frame, and before it points to it. 3.10's state is in the
    // frame.
    int generator_frame, generator_state, frame_stack_top, frame_stack, code_bytes;
    int suspended_state, running_state, code_argument_count;

    // From 3.13 the first two are places in _PyRuntime, as above, and the others are counted from
    // the end of a PyThreadState, whose size may differ between patch releases.
    int interpreter_modules, state_size;
    int state_dict, state_running_loop, state_tasks;
    int interpreter_tasks; // counted from its modules; a patch release may move it a little

    int gil_holder; // from the condition on which threads wait for it

    // `float_list` is where the head of the free list of floats is, in the interpreter's state, or
    // in a thread's if there is no GIL. A patch release may move it. The other places are counted
    // from it. A size is that of the allocator's block.
    int float_list, keys_list, keys_list_count, slice_list, context_list, context_list_count;
    int collector_header_size, keys_block_size;
    // The lists that count as empty if their head is NULL: floats, tuples by length, and the rest.
    struct python_linked_list {
        int16_t size, head, count;
    } linked_lists[36];

    // From 3.13 the runtime publishes some offsets itself: where each is, and what it must be.
    struct python_check {
        int offset, value;
    } checks[12];
};
