// The shape of a language's support: find its runtime in a module, and add its frames to a stack.
//
// Everything here may run in a signal handler. It reads the runtime only through `peek`, and takes
// none of its locks.
#pragma once

#include "shim/process/frame_ring.h"
#include "shim/process/threads/thread.h"
#include "shim/runtimes/exports.h"
#include "shim/runtimes/functions.h"

// A native frame in the runtime's code.
struct native_frame {
    uintptr_t address;
    uintptr_t fp;
    uintptr_t end;       // of its part of the stack
    bool is_interrupted; // at any instruction, and not in a call
    bool is_generated;   // it has no unwind rule
    bool has_module;
};

// One walk up one stack. The unwinder fills in the first three, and leaves the rest as zeros.
struct runtime_walk {
    struct thread *thread; // or NULL
    bool is_other_thread;  // the server is walking it
    bool needs_name;       // the stack will be shown with its thread's name

    struct frame_ring ring;
    struct peek peek; // open whenever a runtime is called
    unsigned begun;   // a bit for each runtime that the walk has met

    // The Python frames that have not been added yet.
    struct python_cursor {
        uintptr_t frame, last_added;
        uintptr_t c_frame; // before 3.12: the record that the evaluator keeps on the stack
        uintptr_t anchor;  // an address in the native frame of the evaluator that runs `frame`
        uint32_t left;     // how many more may be read
        bool has_frames;
    } python;
};

// The end of the function at an address, by its unwind entry, with its start in `start`.
typedef uintptr_t runtime_extent(const struct module *module, uintptr_t address, uintptr_t *start);

struct runtime_reader {
    // True if the module has this runtime, in a version that we can read. If it has another, this
    // adds a warning that says so.
    bool (*detect)(const struct exports *exports, runtime_extent *extent_of);

    // Its code without unwind rules keeps a frame pointer, and so does the code in no module.
    bool generates_code;

    // Before a walk's first add_frames. It may be NULL.
    void (*begin)(struct runtime_walk *walk);

    // Adds the frames that a native one is running. True if the native one is to be left out.
    bool (*add_frames)(struct runtime_walk *walk, const struct native_frame *native);

    // For a runtime that keeps its own list of frames: adds those that are left. Otherwise NULL.
    void (*finish)(struct runtime_walk *walk);
};

struct runtime {
    // A sentence on what the runtime's support is failing to show just now, or NULL.
    const char *(*caveat)(void);

    // True if a script or a module is part of the runtime or of its standard library. `module_name`
    // is the last part of a module's path, and NULL for a script.
    bool (*is_library)(const char *path, const char *module_name);
};
