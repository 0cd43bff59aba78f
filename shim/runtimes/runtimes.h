// Python's and JavaScript's frames, among the native ones. This is the unwinder's side of them, and
// runtime.h is a language's.
#pragma once

#include "shim/runtimes/list.h"

// What a module is to the unwinder. A runtime's role is RUNTIMES_FIRST plus its place in the list.
enum { RUNTIMES_NATIVE, RUNTIMES_OURSELVES, RUNTIMES_FIRST };

// By module id. That of 0 is for code in no module.
extern _Atomic uint8_t runtimes_roles[MODULE_MAX + 1] __attribute__((visibility("hidden")));

SIGNAL_SAFE static ALWAYS_INLINE unsigned runtimes_role_of(unsigned module_id) {
    return atomic_load_explicit(&runtimes_roles[module_id], memory_order_acquire);
}

// Looks for a runtime in a module, if that has not been done. The module stays loaded meanwhile.
SIGNAL_SAFE void runtimes_examine(const struct module *module, runtime_extent *extent_of);

// See `generates_code`.
SIGNAL_SAFE bool runtimes_has_generated_code(unsigned module_id);

// Adds the frames that a native one is running. True if the native one is to be left out.
SIGNAL_SAFE bool runtimes_add_frames(struct runtime_walk *walk, unsigned role,
                                     const struct native_frame *native);

// At the end of a walk, which `is_cut` if it did not reach the outermost frame: adds the frames
// that the native ones did not lead to.
SIGNAL_SAFE void runtimes_finish(struct runtime_walk *walk, bool is_cut);

// Drops what is known of the modules for which `is_gone` is true.
SERVER_ONLY void runtimes_forget(bool (*is_gone)(unsigned module_id));

// Fills in the sentences that the runtimes have on what they are failing to show. Returns how many.
SERVER_ONLY size_t runtimes_list_caveats(const char *sentences[RUNTIME_COUNT]);

// True if any runtime's `is_library` is. The runtime need not be loaded in this process.
SERVER_ONLY bool runtimes_is_library(const char *path, const char *module_name);
