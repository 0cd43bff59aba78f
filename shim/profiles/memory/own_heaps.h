// The runtimes and allocators that map a heap of their own, which the heap profile does not see.
#pragma once

#include "shim/process/frame.h"

// One is known by the function that called mmap. Where the program's own code may be in the same
// module, the function's name must have one of these starts. If it has been stripped of its name,
// the module's export has to do.
struct own_heap {
    const char *export;
    const char *functions; // with a space after each; NULL for any
    frame shown_as;
    const char *owner, *advice;
};

enum { OWN_HEAPS_COUNT = 7 };
extern const struct own_heap own_heaps[OWN_HEAPS_COUNT];

// Notes whether a hook's caller is in a runtime whose mappings are all its own heap's.
HOOK_SAFE void own_heaps_examine(uintptr_t caller);

// True of an address in the first such runtime that was met.
HOOK_SAFE bool own_heaps_has(uintptr_t caller);
