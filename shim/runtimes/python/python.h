// The CPython in this process. If there are several, we read the first that a sample meets.
//
// The evaluator is _PyEval_EvalFrameDefault, the native function that runs Python's frames.
#pragma once

#include "shim/runtimes/python/layout.h"
#include "shim/runtimes/runtime.h"

// The native functions of the cycle collector, each with its .cold part.
struct python_collector {
    struct runtime_range parts[6];
    size_t count;
};

// All zeros until we have attached to it.
extern struct python {
    const struct python_layout *layout;
    unsigned module_id;
    uint64_t module_serial;
    struct runtime_range code, runtime;
    struct runtime_range evaluator[2]; // the second is its .cold part
    bool shares_module;                // it is linked into a program that has code of its own
    uintptr_t code_type, string_type;
    struct python_collector collector;
    int interpreter_threads, interpreter_collecting, interpreter_modules, state_size;
    void *(*this_thread_state)(void); // reads a pthread key, and no more
    int (*is_finalizing)(void);       // reads one word
    int (*is_initialized)(void);      // likewise
} python __attribute__((visibility("hidden")));

SIGNAL_SAFE static inline bool python_is_evaluator(uintptr_t address) {
    return runtime_range_has(python.evaluator[0], address) ||
           runtime_range_has(python.evaluator[1], address);
}

// A program that refers to a library's variable may hold the live copy of it, by a copy relocation.
SIGNAL_SAFE struct export python_find_variable(const struct exports *exports, const char *name);

// The operations that runtime.h describes.
SIGNAL_SAFE void python_frames_begin(struct runtime_walk *walk);
SIGNAL_SAFE bool python_frames_add(struct runtime_walk *walk, const struct native_frame *native);
SIGNAL_SAFE void python_frames_finish(struct runtime_walk *walk);
SERVER_ONLY const char *python_frames_caveat(void);
SERVER_ONLY void python_asyncio_find(struct coroutine_search *search);
HOOK_SAFE void python_jit_note_code(uintptr_t caller, struct runtime_range code);
SIGNAL_SAFE bool python_jit_owns(uintptr_t address);
SIGNAL_SAFE bool python_jit_step(struct runtime_walk *walk, const struct native_frame *native,
                                 struct registers *registers);

struct python_lines_query {
    uintptr_t code;
    uint64_t identity; // see python_cache_identify
    int32_t
        *allowance; // how many more bytes of tables may be read; it is lowered by those that are
};

// The line that a frame has reached, or 0. `record` is the interpreter's record of the frame. If
// the allowance is too small, the next call goes on from where this one stopped.
SIGNAL_SAFE int64_t python_lines_find(struct peek *peek, uintptr_t record,
                                      struct python_lines_query query);

// A frame's function, at its line. 0 if it is to be left out, or `peek` has failed. The name is
// cached only if `is_alive` says that the code object was alive after it was identified. Otherwise
// the next object at its address could be given that name.
SIGNAL_SAFE frame python_frames_name(struct peek *peek, uintptr_t record,
                                     struct python_lines_query query, bool is_alive);
