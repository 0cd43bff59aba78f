// The part of V8's and node's C++ API that the heap needs, found by its exported names.
//
// These take locks and allocate, so only the host's threads call them.
#pragma once

#include "shim/runtimes/runtime.h"

struct v8_isolate;

// v8::GCType.
enum { V8_SCAVENGE = 1, V8_YOUNG_MARKING = 2, V8_FULL_COLLECTION = 4, V8_START_OF_MARKING = 8 };

// The start of v8::HeapStatistics, and room for the rest.
struct v8_statistics {
    int64_t committed, executable, resident, available, used, rest[59];
};

// v8::HeapSpaceStatistics, likewise.
struct v8_space {
    const char *name;
    int64_t committed, used, rest[13];
};

typedef void v8_interrupt(struct v8_isolate *isolate, void *data);
typedef void v8_collection_callback(struct v8_isolate *isolate, int type, int flags, void *data);
typedef void v8_callback_adder(struct v8_isolate *isolate, v8_collection_callback *callback,
                               void *data, int types);
typedef void v8_callback_remover(struct v8_isolate *isolate, v8_collection_callback *callback,
                                 void *data);

extern struct v8_api {
    struct v8_isolate *(*current_isolate)(void);
    void (*request_interrupt)(struct v8_isolate *isolate, v8_interrupt *callback, void *data);
    void *(*current_context)(struct v8_isolate *isolate);
    void *(*environment_of)(void *context);
    void (*add_cleanup_hook)(struct v8_isolate *isolate, void (*hook)(void *data), void *data);
    void (*read_statistics)(struct v8_isolate *isolate, struct v8_statistics *statistics);
    bool (*read_space)(struct v8_isolate *isolate, struct v8_space *space, size_t index);
    v8_callback_adder *add_prologue, *add_epilogue;
    v8_callback_remover *remove_prologue, *remove_epilogue;
    const uintptr_t *(*heap_profiler)(struct v8_isolate *isolate);
    bool (*start_sampler)(uintptr_t *profiler, uint64_t rate, int depth, int flags);
    void (*stop_sampler)(uintptr_t *profiler);
    // A version has one of these two.
    uintptr_t *(*handle_from_value)(struct v8_isolate *isolate, uintptr_t object);
    uintptr_t *(*handle_from_slot)(struct v8_isolate *isolate, const uintptr_t *object);
    // V8 sets `*handle` to NULL when it collects the object.
    void (*make_weak)(uintptr_t **handle);
    void (*dispose)(uintptr_t *handle);
} v8_api __attribute__((visibility("hidden")));

// False if any is missing.
SERVER_ONLY bool v8_api_find(const struct exports *exports);

// The bytes of young objects, other than large ones.
HOOK_SAFE int64_t v8_api_young_size(struct v8_isolate *isolate);

// An instance of V8's sampler that the isolate does not know as its own, so the host's inspector,
// --heap-prof and addons can neither find nor stop it. It calls our two functions in place of V8's.
struct v8_observer {
    const struct v8_sampler *sampler;
};
struct v8_sampler {
    // The virtual table of v8::internal::AllocationObserver. V8 never calls the destructors. It
    // calls `step` for the object that ends each gap, while that is still a filler.
    void *destructors[2];
    void (*step)(struct v8_observer *observer, int bytes, uintptr_t object, size_t size);
    intptr_t (*next_gap)(struct v8_observer *observer);

    uintptr_t profiler[32]; // a v8::internal::HeapProfiler
};

// Start with `step` and `next_gap`, and zeros. False if this V8 is laid out otherwise.
HOOK_SAFE bool v8_api_start_sampler(struct v8_sampler *sampler, struct v8_isolate *isolate);
