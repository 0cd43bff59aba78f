// How the rest of the shim reaches the languages' runtimes, without knowing which there are.
// runtime.h describes each operation from a runtime's side.
#pragma once

#include "shim/runtimes/list.h"

// What a module is to the unwinder. A runtime's role is RUNTIMES_FIRST plus its index in the list.
enum { RUNTIMES_UNEXAMINED, RUNTIMES_NATIVE, RUNTIMES_OURSELVES, RUNTIMES_FIRST };

// By module id.
extern _Atomic uint8_t runtimes_roles[MODULE_MAX + 1] __attribute__((visibility("hidden")));

SIGNAL_SAFE static ALWAYS_INLINE unsigned runtimes_role_of(unsigned module_id) {
    return atomic_load_explicit(&runtimes_roles[module_id], memory_order_acquire);
}

// The role of code that is in no module.
SIGNAL_SAFE unsigned runtimes_owner_of(uintptr_t address);

// Returns a module's role, and finds it out if need be. The module must stay loaded meanwhile. It
// is RUNTIMES_UNEXAMINED while the server thread has yet to attach to a runtime there.
SIGNAL_SAFE unsigned runtimes_examine(const struct module *module,
                                      runtime_function_finder *find_function);

// SERVER_JOB_RUNTIMES.
SERVER_ONLY void runtimes_job(void);

// Drops the roles of the modules for which `is_gone` is true.
SERVER_ONLY void runtimes_forget(bool (*is_gone)(unsigned module_id));

// True if code in this module that has no unwind rule is a runtime's generated code.
SIGNAL_SAFE bool runtimes_has_generated_code(unsigned module_id);

// A reader's `is_collector`, for an address in a module of any role.
SIGNAL_SAFE bool runtimes_is_collector(unsigned role, const struct module *module,
                                       uintptr_t address, runtime_function_finder *find_function);

// A reader's `step` and `add_frames`. `role` is a runtime's.
SIGNAL_SAFE bool runtimes_step(struct runtime_walk *walk, unsigned role,
                               const struct native_frame *native, struct registers *registers);
SIGNAL_SAFE bool runtimes_add_frames(struct runtime_walk *walk, unsigned role,
                                     const struct native_frame *native);

// At the end of a walk: adds the frames that no native frame led to. `is_cut` says that the walk
// did not reach the outermost native frame.
SIGNAL_SAFE void runtimes_finish(struct runtime_walk *walk, bool is_cut);

// After an mmap. True if a runtime's allocator made it, and so the heap profile covers it.
HOOK_SAFE bool runtimes_note_mapping(uintptr_t caller, int flags,
                                     const struct runtime_heap_recorder *recorder);

// After an mmap or an mprotect that has made memory executable.
HOOK_SAFE void runtimes_note_code(uintptr_t caller, const void *start, size_t size);

// True if any runtime's `counts_threads` is.
HOOK_SAFE bool runtimes_counts_threads(uintptr_t caller);

// SERVER_JOB_DUTY_CYCLE.
SERVER_ONLY void runtimes_duty_cycle_job(void);

// Has each runtime watch its allocator all the time again. Call it when the settings have changed,
// as the server thread ends, and in a forked child.
HOOK_SAFE void runtimes_stop_duty_cycles(void);

// True of a condition variable that is part of a global interpreter lock.
HOOK_SAFE static inline bool runtimes_is_gil(const void *condition) {
    return runtime_range_has(runtime_gil_conditions, (uintptr_t)condition);
}

// The pthread_t that last took that lock, or 0.
SERVER_ONLY uintptr_t runtimes_gil_holder(uintptr_t condition);

// Has each runtime visit its suspended coroutines. It provides the search's peek and ring.
SERVER_ONLY void runtimes_find_coroutines(struct coroutine_search *search);

// What waiting work that search does not find. `is_sample` is true for the wall profile.
SERVER_ONLY struct coroutine_caveats runtimes_coroutine_caveats(bool is_sample);

// A sentence on what a runtime, by its index in the list, is failing to show just now; or NULL.
SERVER_ONLY const char *runtimes_caveat(size_t runtime);

// True if any runtime's `is_library` is. The runtime need not be loaded in this process.
SERVER_ONLY bool runtimes_is_library(const char *path, const char *module_name);

// Splits a name from a perf map into a function and its file. False if no runtime knows its form.
SERVER_ONLY bool runtimes_split_perf_map_name(const char *name,
                                              struct function_description *function);
