// A thread's states in the interpreter, and its name there. A state is a PyThreadState, and a
// thread has one for each interpreter that it has entered.
#pragma once

#include "shim/runtimes/python/python.h"

// A place in the list of all states. Start it as zeros.
struct python_states {
    uintptr_t interpreter, state;
    bool is_first; // of its interpreter's
    int passed;
};

// Moves to the next state, or returns false. Newer interpreters come first, and the main one last.
SIGNAL_SAFE bool python_threads_next_state(struct peek *peek, struct python_states *states);

SIGNAL_SAFE bool python_threads_has_subinterpreters(struct peek *peek);

SIGNAL_SAFE bool python_threads_was_made_by(struct peek *peek, uintptr_t state,
                                            const struct thread *thread);

// The innermost frame of a state, or 0.
SIGNAL_SAFE uintptr_t python_threads_innermost_frame(struct peek *peek, uintptr_t state);

// The usual state of the thread that is being walked, or 0.
SIGNAL_SAFE uintptr_t python_threads_find_state(struct runtime_walk *walk);

// Gives the thread the name of its threading.Thread, if its outermost frame has one.
SIGNAL_SAFE void python_threads_copy_name(struct runtime_walk *walk, uintptr_t outermost);

// The operation that runtime.h describes.
SERVER_ONLY uintptr_t python_threads_gil_holder(uintptr_t condition);
