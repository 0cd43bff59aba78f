// Prints one row of shim/runtimes/python/layouts.inc, for the headers that it is built against.
#define Py_BUILD_CORE 1

#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION

#if MINOR >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
#else
// These versions install no header for it.
struct _dictkeysobject {
    Py_ssize_t dk_refcnt, dk_size;
    void *dk_lookup;
    Py_ssize_t dk_usable, dk_nentries;
    char dk_indices[];
};
#endif
#if MINOR >= 14
#include <internal/pycore_interpframe_structs.h>
#endif

#if MINOR >= 13
#include <internal/pycore_context.h>
#endif
#if MINOR >= 14
#include <internal/pycore_list.h>
#include <internal/pycore_range.h>
#include <internal/pycore_tuple.h>
#endif

#define VALUE(name, value) printf("    ." #name " = %ld,\n", (long)(value))
#define FIELD(name, type, field) VALUE(name, offsetof(type, field))

#define STRING_BIT(name, field)                                                                    \
    {                                                                                              \
        PyASCIIObject string = {0};                                                                \
        unsigned bits;                                                                             \
        string.state.field = 1;                                                                    \
        memcpy(&bits, &string.state, sizeof bits);                                                 \
        VALUE(name, __builtin_ctz(bits));                                                          \
    }

#define CHECK(published, type, field)                                                              \
    printf("{%zu, %zu}, ", offsetof(_PyRuntimeState, debug_offsets.published),                     \
           offsetof(type, field))

static void print_threads(void) {
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
    FIELD(interpreter_next, PyInterpreterState, next);
#if MINOR >= 13
    FIELD(interpreter_threads, _PyRuntimeState, debug_offsets.interpreter_state.threads_head);
    FIELD(interpreter_collector, _PyRuntimeState, debug_offsets.interpreter_state.gc);
    FIELD(collector_collecting, _PyRuntimeState, debug_offsets.gc.collecting);
    FIELD(state_frame, PyThreadState, current_frame);
#elif MINOR >= 11
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
    FIELD(state_c_frame, PyThreadState, cframe);
    FIELD(c_frame_frame, _PyCFrame, current_frame);
    FIELD(c_frame_previous, _PyCFrame, previous);
#else
    FIELD(interpreter_threads, PyInterpreterState, tstate_head);
    FIELD(state_frame, PyThreadState, frame);
#endif
#if MINOR <= 12
    FIELD(interpreter_collector, PyInterpreterState, gc);
    FIELD(collector_collecting, struct _gc_runtime_state, collecting);
#endif
#if MINOR == 10
    FIELD(state_c_frame, PyThreadState, cframe);
    FIELD(c_frame_previous, CFrame, previous);
#endif
    FIELD(state_interpreter, PyThreadState, interp);
    FIELD(state_next, PyThreadState, next);
    FIELD(state_thread, PyThreadState, thread_id);
    VALUE(gil_holder, offsetof(struct _gil_runtime_state, last_holder) -
                          offsetof(struct _gil_runtime_state, cond));
}

static void print_frames(void) {
#if MINOR <= 10
    FIELD(frame_previous, PyFrameObject, f_back);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_instruction, PyFrameObject, f_lasti);
    FIELD(frame_locals, PyFrameObject, f_localsplus);
    FIELD(frame_globals, PyFrameObject, f_globals);
#else
    FIELD(frame_previous, _PyInterpreterFrame, previous);
    FIELD(frame_locals, _PyInterpreterFrame, localsplus);
    FIELD(frame_globals, _PyInterpreterFrame, f_globals);
#if MINOR <= 12
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if MINOR == 11
    FIELD(frame_is_entry, _PyInterpreterFrame, is_entry);
#else
    FIELD(frame_owner, _PyInterpreterFrame, owner);
    VALUE(first_entry_owner, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
#endif
}

static void print_code(void) {
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
#if MINOR >= 11
    FIELD(code_size, PyCodeObject, co_code_adaptive);
    FIELD(code_instructions, PyCodeObject, co_code_adaptive);
    FIELD(code_name, PyCodeObject, co_qualname);
#else
    VALUE(code_size, sizeof(PyCodeObject));
    FIELD(code_name, PyCodeObject, co_name);
#endif
#if MINOR >= 10
    FIELD(code_lines, PyCodeObject, co_linetable);
#else
    FIELD(code_lines, PyCodeObject, co_lnotab);
#endif
#if MINOR >= 14 && defined Py_GIL_DISABLED
    FIELD(frame_bytecode_index, _PyInterpreterFrame, tlbc_index);
    FIELD(code_bytecodes, PyCodeObject, co_tlbc);
    FIELD(bytecodes_entries, _PyCodeArray, entries);
#endif
}

static void print_objects(void) {
    FIELD(object_type, PyObject, ob_type);
    FIELD(object_size, PyVarObject, ob_size);
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(type_basic_size, PyTypeObject, tp_basicsize);
    FIELD(type_flags, PyTypeObject, tp_flags);
    FIELD(type_dict_offset, PyTypeObject, tp_dictoffset);
    FIELD(type_shared_keys, PyHeapTypeObject, ht_cached_keys);
    FIELD(string_length, PyASCIIObject, length);
    FIELD(string_state, PyASCIIObject, state);
    VALUE(string_ascii_data, sizeof(PyASCIIObject));
    VALUE(string_compact_data, sizeof(PyCompactUnicodeObject));
    STRING_BIT(string_kind_shift, kind)
    STRING_BIT(string_compact_shift, compact)
    STRING_BIT(string_ascii_shift, ascii)
}

static void print_dictionaries(void) {
    FIELD(dict_keys, PyDictObject, ma_keys);
    FIELD(dict_values, PyDictObject, ma_values);
    FIELD(keys_count, PyDictKeysObject, dk_nentries);
    FIELD(keys_indexes, PyDictKeysObject, dk_indices);
#if MINOR >= 11
    FIELD(values_items, PyDictValues, values);
    FIELD(keys_index_size, PyDictKeysObject, dk_log2_index_bytes);
    FIELD(keys_kind, PyDictKeysObject, dk_kind);
#else
    FIELD(keys_size, PyDictKeysObject, dk_size);
#endif
#if MINOR >= 13
    VALUE(object_dict, MANAGED_DICT_OFFSET);
    VALUE(inline_values_flag, Py_TPFLAGS_INLINE_VALUES);
#elif MINOR >= 11
    static PyTypeObject type = {.tp_flags = Py_TPFLAGS_MANAGED_DICT};
    static PyObject objects[4] = {[3].ob_type = &type};
#if MINOR == 12
    VALUE(object_dict, (char *)_PyObject_DictOrValuesPointer(&objects[3]) - (char *)&objects[3]);
#else
    VALUE(object_dict, (char *)_PyObject_ManagedDictPointer(&objects[3]) - (char *)&objects[3]);
    VALUE(object_values, (char *)_PyObject_ValuesPointer(&objects[3]) - (char *)&objects[3]);
#endif
#endif
}

static void print_containers(void) {
    FIELD(type_name, PyTypeObject, tp_name);
    FIELD(type_base, PyTypeObject, tp_base);
    FIELD(type_members, PyTypeObject, tp_members);
    FIELD(type_deallocate, PyTypeObject, tp_dealloc);
    FIELD(type_free, PyTypeObject, tp_free);
    FIELD(tuple_items, PyTupleObject, ob_item);
    FIELD(list_items, PyListObject, ob_item);
    FIELD(set_used, PySetObject, used);
    FIELD(set_mask, PySetObject, mask);
    FIELD(set_table, PySetObject, table);
    FIELD(function_name, PyFunctionObject, func_name);
    FIELD(function_closure, PyFunctionObject, func_closure);
    FIELD(builtin_self, PyCFunctionObject, m_self);
    FIELD(method_self, PyMethodObject, im_self);
}

static void print_generators(void) {
    FIELD(code_argument_count, PyCodeObject, co_argcount);
#if MINOR <= 10
    FIELD(generator_frame, PyGenObject, gi_frame);
    FIELD(code_bytes, PyCodeObject, co_code);
#else
    FIELD(generator_frame, PyGenObject, gi_iframe);
    FIELD(generator_state, PyGenObject, gi_frame_state);
#endif
#if MINOR == 9
    FIELD(generator_state, PyGenObject, gi_running);
    FIELD(frame_stack_top, PyFrameObject, f_stacktop);
    VALUE(running_state, 1);
#else
#if MINOR == 10
    FIELD(generator_state, PyFrameObject, f_state);
    FIELD(frame_stack_top, PyFrameObject, f_stackdepth);
    FIELD(frame_stack, PyFrameObject, f_valuestack);
#elif MINOR <= 13
    FIELD(frame_stack_top, _PyInterpreterFrame, stacktop);
#else
    FIELD(frame_stack_top, _PyInterpreterFrame, stackpointer);
#endif
    VALUE(suspended_state, FRAME_SUSPENDED);
    VALUE(running_state, FRAME_EXECUTING);
#endif
}

static void print_asyncio(void) {
#if MINOR >= 13
    FIELD(interpreter_modules, _PyRuntimeState, debug_offsets.interpreter_state.imports_modules);
    FIELD(state_size, _PyRuntimeState, debug_offsets.thread_state.size);
    VALUE(state_running_loop,
          offsetof(_PyThreadStateImpl, asyncio_running_loop) - sizeof(PyThreadState));
#else
    FIELD(state_dict, PyThreadState, dict);
#if MINOR == 12
    FIELD(interpreter_modules, PyInterpreterState, imports.modules);
#else
    FIELD(interpreter_modules, PyInterpreterState, modules);
#endif
#endif
#if MINOR >= 14
    VALUE(interpreter_tasks, offsetof(PyInterpreterState, asyncio_tasks_head) -
                                 offsetof(PyInterpreterState, imports.modules));
    VALUE(state_tasks, offsetof(_PyThreadStateImpl, asyncio_tasks_head) - sizeof(PyThreadState));
#endif
}

#ifdef Py_GIL_DISABLED
#define GC_HEADER 0
#define IN_OWNER(field) offsetof(_PyThreadStateImpl, freelists.field)
#else
#define GC_HEADER sizeof(PyGC_Head)
#if MINOR >= 13
#define IN_OWNER(field) offsetof(PyInterpreterState, object_state.freelists.field)
#else
#define IN_OWNER(field) offsetof(PyInterpreterState, field)
#endif
#endif

#if MINOR >= 14
#define FLOAT_LIST IN_OWNER(floats.freelist)
#elif MINOR == 13
#define FLOAT_LIST IN_OWNER(floats.items)
#else
#define FLOAT_LIST IN_OWNER(float_state.free_list)
#endif

#define PLACE(field) (long)(IN_OWNER(field) - FLOAT_LIST)
#define LINKED(size, head, count) printf("{%zu, %ld, %ld}, ", size, PLACE(head), PLACE(count))
// NOLINTNEXTLINE(bugprone-macro-parentheses): `list` is the name of a member
#define GENERIC(bytes, list) LINKED(bytes, list.freelist, list.size)
#define TUPLE(length) (GC_HEADER + offsetof(PyTupleObject, ob_item) + (length) * sizeof(void *))

static void print_free_lists(void) {
    // The smallest table has 8 indexes and 5 entries. From 3.11 those of strings have no hash.
    size_t keys = offsetof(PyDictKeysObject, dk_indices) + 8 + 5UL * (MINOR >= 11 ? 16 : 24);
    VALUE(keys_block_size, keys);
    VALUE(collector_header_size, GC_HEADER);
#if MINOR >= 10
    VALUE(float_list, FLOAT_LIST);
#if MINOR >= 14
    VALUE(keys_list, PLACE(dictkeys.freelist));
#elif MINOR == 13
    VALUE(keys_list, PLACE(dictkeys.items));
    VALUE(keys_list_count, PLACE(dictkeys.numfree));
    VALUE(slice_list, PLACE(slices.slice_cache));
    VALUE(context_list, PLACE(contexts.items));
    VALUE(context_list_count, PLACE(contexts.numfree));
#else
    VALUE(keys_list, PLACE(dict_state.keys_free_list));
    VALUE(keys_list_count, PLACE(dict_state.keys_numfree));
    VALUE(slice_list, PLACE(slice_cache));
    VALUE(context_list, PLACE(context.freelist));
    VALUE(context_list_count, PLACE(context.numfree));
#endif
    printf("    .linked_lists = {");
#if MINOR >= 14
    GENERIC(sizeof(PyFloatObject), floats);
    for (int i = 0; i < PyTuple_MAXSAVESIZE; i++)
        GENERIC(TUPLE(i + 1), tuples[i]);
    GENERIC(GC_HEADER + sizeof(PyListObject), lists);
    GENERIC(GC_HEADER + sizeof(PyDictObject), dicts);
    GENERIC(keys, dictkeys);
    GENERIC(sizeof(PyLongObject), ints);
    GENERIC(sizeof(PyLongObject) - sizeof(digit), ints);
    GENERIC(GC_HEADER + sizeof(_PyListIterObject), list_iters);
    GENERIC(GC_HEADER + sizeof(_PyTupleIterObject), tuple_iters);
    GENERIC(GC_HEADER + sizeof(PySliceObject), slices);
    GENERIC(sizeof(PyObject) + 4 * sizeof(PyObject *), ranges);
    GENERIC(sizeof(_PyRangeIterObject), range_iters);
    GENERIC(GC_HEADER + sizeof(PyContext), contexts);
    GENERIC(GC_HEADER + sizeof(PyCFunctionObject), pycfunctionobject);
    GENERIC(GC_HEADER + sizeof(PyCMethodObject), pycmethodobject);
    GENERIC(GC_HEADER + sizeof(PyMethodObject), pymethodobjects);
#if MINOR >= 15
    GENERIC(sizeof(PyComplexObject), complexes);
#endif
#elif MINOR == 13
    LINKED(sizeof(PyFloatObject), floats.items, floats.numfree);
    for (int i = 0; i < PyTuple_MAXSAVESIZE; i++)
        LINKED(TUPLE(i + 1), tuples.items[i], tuples.numfree[i]);
#else
    LINKED(sizeof(PyFloatObject), float_state.free_list, float_state.numfree);
    // In 3.10 the first is for the empty tuple.
    for (int i = MINOR == 10; i < PyTuple_MAXSAVESIZE; i++)
        LINKED(TUPLE(i + (MINOR > 10)), tuple.free_list[i], tuple.numfree[i]);
#endif
    puts("},");
#endif
}

int main(void) {
    puts("{");
    VALUE(minor, MINOR);
#ifdef Py_GIL_DISABLED
    VALUE(is_free_threaded, 1);
#endif
    print_threads();
    print_frames();
    print_code();
    print_objects();
    print_dictionaries();
    print_containers();
    print_generators();
    print_asyncio();
    print_free_lists();
#if MINOR >= 13
    printf("    .checks = {");
    CHECK(runtime_state.interpreters_head, _PyRuntimeState, interpreters.head);
    CHECK(thread_state.current_frame, PyThreadState, current_frame);
    CHECK(interpreter_frame.instr_ptr, _PyInterpreterFrame, instr_ptr);
    CHECK(code_object.qualname, PyCodeObject, co_qualname);
    CHECK(code_object.linetable, PyCodeObject, co_linetable);
#if MINOR >= 15
    CHECK(interpreter_state.next, PyInterpreterState, next);
    CHECK(thread_state.thread_id, PyThreadState, thread_id);
    CHECK(interpreter_frame.owner, _PyInterpreterFrame, owner);
    CHECK(unicode_object.state, PyASCIIObject, state);
    CHECK(heap_type_object.ht_cached_keys, PyHeapTypeObject, ht_cached_keys);
#ifdef Py_GIL_DISABLED
    CHECK(interpreter_frame.tlbc_index, _PyInterpreterFrame, tlbc_index);
    CHECK(code_object.co_tlbc, PyCodeObject, co_tlbc);
#endif
#endif
    puts("},");
#endif
    puts("},");
    return 0;
}
