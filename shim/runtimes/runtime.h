// What a language's folder provides: a `runtime_reader`, which adds its frames to stacks, and a
// `runtime` for the rest. They are two structures so that the build can check that a signal handler
// reaches only the first. A function that is called optional may be NULL.
//
// Follow a runtime's pointers only through process/peek.h, and take none of its locks.
#pragma once

#include "shim/base/clock.h"
#include "shim/base/heap_fast_path.h"
#include "shim/process/frame_ring.h"
#include "shim/process/threads/thread.h"
#include "shim/runtimes/coroutine.h"
#include "shim/runtimes/exports.h"
#include "shim/runtimes/functions.h"

struct runtime_range {
    uintptr_t start;
    size_t size;
};

SIGNAL_SAFE static inline bool runtime_range_has(struct runtime_range range, uintptr_t address) {
    return address - range.start < range.size;
}

// A native frame in the runtime's module, or in code that it has generated.
struct native_frame {
    uintptr_t address;
    uintptr_t fp, sp, link;
    uintptr_t caller_sp; // where this frame's part of the stack ends; not yet known in `step`
    bool is_interrupted; // a signal stopped it at `address`, so it is not in a call
    bool is_generated;   // it has no unwind rule
    bool is_collector;   // see the reader's `is_collector`
    bool has_module;
};

// Space for what one runtime remembers during one walk.
struct runtime_state {
    uintptr_t words[7];
};

// One walk up one stack.
struct runtime_walk {
    struct thread *thread; // or NULL
    bool is_other_thread;  // the server is walking it
    bool is_in_hook;       // the thread has called us, and was not stopped at some instruction
    bool has_ended;        // a reader sets this at a native frame whose callers are not real
    bool needs_name;       // the stack will be shown with its thread's name

    // In units of about 2 ns. A reader takes off any long work that it does. When none is left,
    // the stack ends in FRAME_SKIPPED.
    int work_left;

    struct frame_ring ring;
    struct peek peek; // open whenever a runtime is called
    void *state;      // the called runtime's own runtime_state, which starts as zeros

    // For runtimes.c: a state for each runtime, and a bit for each whose state is in use.
    struct runtime_state *states;
    unsigned begun;
};

// Finds the function at an address by its unwind entry. All zeros if there is none.
typedef struct runtime_range runtime_function_finder(const struct module *module,
                                                     uintptr_t address);

// All of this is SIGNAL_SAFE.
struct runtime_reader {
    // A module that exports this symbol has the runtime.
    const char *marker;

    // Optional: the functions below also get the frames of a module that exports this symbol.
    const char *companion;

    // True if it runs none of the program's code in a frame that has an unwind rule. Code in its
    // module that has no rule then counts as generated, and the functions below get no other
    // frames.
    bool runs_only_generated_code;

    // Learns how that module lays out its data. If it can't be read, adds a caveat that says why
    // and returns false. Several threads may run this at once for one module. Leave it NULL, and
    // give `attach_slowly`, unless it is quick and the first stack must not be missed.
    bool (*attach)(const struct exports *exports, runtime_function_finder *find_function);

    // True if it generated the code at this address, which is in no module. Optional.
    bool (*owns)(uintptr_t address);

    // Optional: true if a function in its module is part of its garbage collector. It is asked once
    // for each address, and `add_frames` then gets the frames there too.
    bool (*is_collector)(const struct module *module, struct runtime_range function);

    // Optional: called once in a walk, before any of those below.
    void (*begin)(struct runtime_walk *walk);

    // Optional: changes the registers of a generated frame to those of its caller. If it returns
    // false, it has left them alone, and the unwinder follows the frame pointer.
    bool (*step)(struct runtime_walk *walk, const struct native_frame *native,
                 struct registers *registers);

    // Adds the frames that a native one is running. True if the native one is to be left out.
    bool (*add_frames)(struct runtime_walk *walk, const struct native_frame *native);

    // Optional, for a runtime that keeps its own list of frames: adds those that are left over.
    void (*finish)(struct runtime_walk *walk);
};

// How far an object on a collected heap has come. Only a full collection shows that it is in use.
enum runtime_age {
    RUNTIME_UNCOLLECTED, // a block that the program frees itself
    RUNTIME_YOUNG,
    RUNTIME_OLD,      // it has outlived the collections of young objects
    RUNTIME_SURVIVOR, // and a full one
    RUNTIME_AGES
};

// The state of this process's collected heaps. Times are on the monotonic clock.
extern struct runtime_objects {
    _Atomic bool exist, can_be_sampled;
    _Atomic int64_t sampled_since; // or 0; the runtime sets it, and so does a request
    _Atomic int64_t collected_at;  // the latest full collection, or 0
    _Atomic int64_t survived;      // the bytes that each heap had in use after its latest one
    _Atomic int64_t committed;     // the bytes that the heaps have mapped
} runtime_objects __attribute__((visibility("hidden")));

SIGNAL_SAFE static inline void runtime_start_sampling_objects(void) {
    atomic_compare_exchange_strong(&runtime_objects.sampled_since, &(int64_t){0}, clock_now());
}

// The heap recorder, for a runtime that wraps its own allocator. See profiles/memory/heap.h.
typedef void *runtime_resizer(void *context, void *old, size_t size);
typedef void runtime_block_visitor(uintptr_t address, size_t size, void *context);
struct runtime_heap_recorder {
    struct heap_draw (*draw)(size_t size);
    void (*sample)(const void *address, size_t size, double weight);
    void (*forget)(const void *address);
    // Says that some bytes which have been counted down stand for `weight` times as many.
    void (*weigh)(int64_t bytes, double weight);
    // Calls `resize`, and forgets `old` unless that fails.
    void *(*resize)(runtime_resizer *resize, void *context, void *old, size_t size);
    bool (*each)(runtime_block_visitor *visit, void *context);
    int64_t (*live_samples_of_size)(size_t size);
    // For a collected heap.
    int64_t (*sample_object)(const void *key, size_t size, int64_t rate, uint64_t site,
                             bool is_likely_kept);
    void (*age_object)(const void *key, enum runtime_age age);
    void (*add_earlier_objects)(int64_t bytes);
};

// A runtime with a global interpreter lock sets this, as it attaches, to memory that holds that
// lock's condition variables and no others.
extern struct runtime_range runtime_gil_conditions __attribute__((visibility("hidden")));

struct runtime {
    // SERVER_ONLY, without yielding: stands in for a reader's `attach`. Until it has run, a stack
    // ends at the runtime's first frame that has no unwind rule.
    bool (*attach_slowly)(const struct exports *exports);

    // SERVER_ONLY and optional: does the work that a reader has left, after it has posted
    // SERVER_JOB_RUNTIMES.
    void (*job)(void);

    // HOOK_SAFE and optional: called after each mmap, with its return address. True if the memory
    // is for an allocator of the runtime's whose blocks it reports to `recorder`.
    bool (*note_mapping)(uintptr_t caller, int flags, const struct runtime_heap_recorder *recorder);

    // HOOK_SAFE and optional: called after mmap or mprotect has made memory executable, with its
    // return address.
    void (*note_code)(uintptr_t caller, struct runtime_range code);

    // HOOK_SAFE and optional: true of code that objects if /proc/self/stat shows a second thread.
    bool (*counts_threads)(uintptr_t caller);

    // Optional, for a runtime that watches its allocator only part of the time while that is busy.
    // The first is SERVER_ONLY: the runtime posts SERVER_JOB_DUTY_CYCLE to have it called, and it
    // lasts as long as the cycle. The second is HOOK_SAFE, and ends the cycle at once.
    void (*run_duty_cycle)(void);
    void (*stop_duty_cycle)(void);

    // SERVER_ONLY and optional: the pthread_t that last took the lock behind a condition, or 0.
    uintptr_t (*gil_holder)(uintptr_t condition);

    // SERVER_ONLY and optional: visits its suspended coroutines. It may yield.
    void (*find_coroutines)(struct coroutine_search *search);

    // SERVER_ONLY and optional: says what waiting work such a search does not find.
    void (*add_coroutine_caveats)(struct coroutine_caveats *caveats);

    // SERVER_ONLY and optional: a sentence on what we are failing to show just now, or NULL.
    const char *(*caveat)(void);

    // SERVER_ONLY: true if a script or a module is part of the runtime or of its standard library.
    // `module_name` is the last part of a module's path, and NULL for a script.
    bool (*is_library)(const char *path, const char *module_name);

    // SERVER_ONLY and optional: if the runtime writes such names in a perf map, fills in the
    // function and its file. The name is in the first half of `text`, all of which may be changed.
    bool (*split_perf_map_name)(struct function_description *function);
};
