// The CPython that this process has, if any. The first that a sample meets is the one that we read.
#pragma once

#include "shim/runtimes/python/layout.h"
#include "shim/runtimes/runtime.h"

struct python_range {
    uintptr_t start;
    size_t size;
};

// Set before its module gets its role. All zeros until then.
extern struct python {
    const struct python_layout *layout;
    unsigned module_id;
    uint64_t module_serial;
    struct python_range code, runtime;
    struct python_range evaluator[2]; // the second is the part that the compiler found cold
    bool shares_module;               // it is linked into a program that has code of its own
    uintptr_t code_type, string_type;
    int interpreter_threads;
    void *(*this_thread_state)(void); // reads a pthread key, and no more
    int (*is_finalizing)(void);       // reads one word
} python __attribute__((visibility("hidden")));

SIGNAL_SAFE static inline bool python_is_in(struct python_range range, uintptr_t address) {
    return address - range.start < range.size;
}

// The only conditions in the runtime's own state are the GIL's.
SIGNAL_SAFE static inline bool python_is_gil(const void *condition) {
    return python_is_in(python.runtime, (uintptr_t)condition);
}

// The handle of the thread that last took the GIL, given the condition that its waiters wait on.
SERVER_ONLY uintptr_t python_gil_holder(uintptr_t condition);

// A sentence if many stacks have lost their Python frames to a failed check; otherwise NULL.
SERVER_ONLY const char *python_frames_caveat(void);

// The rest are for this folder. Each is in the file that ends its name.

SIGNAL_SAFE void python_frames_begin(struct runtime_walk *walk);
SIGNAL_SAFE bool python_frames_add(struct runtime_walk *walk, const struct native_frame *native);
SIGNAL_SAFE void python_frames_finish(struct runtime_walk *walk);

// The line that a frame has reached, or 0.
SIGNAL_SAFE int64_t python_lines_find(struct peek *peek, uintptr_t record, uintptr_t code);

// The innermost frame of a thread's state, or 0.
SIGNAL_SAFE uintptr_t python_threads_innermost_frame(struct peek *peek, uintptr_t state);

// The state of the thread that is being walked, or 0.
SIGNAL_SAFE uintptr_t python_threads_find_state(struct runtime_walk *walk);

// Gives the thread the name of its threading.Thread, if its outermost frame has one.
SIGNAL_SAFE void python_threads_copy_name(struct runtime_walk *walk, uintptr_t outermost);
