// Live anonymous mappings, by the stack that made them.
//
// Host threads change one tree of ranges, under a lock that is held with signals blocked and never
// across a system call that changes a mapping. A thread that can't get it in time drops its event
// and counts that. A forked child keeps its copy, unless the fork caught it in the middle of a change.
//
// Pages are forgotten before the kernel frees them and noted after it has given them, so another
// thread that gets the same addresses never has its record undone.
#pragma once

#include "shim/stack/tally.h"

// What the hooks tell. `caller` is the hook's return address.

// After mmap has succeeded.
HOOK_SAFE void mappings_note_map(uintptr_t start, size_t size, int protection, int flags,
                                 uintptr_t caller);

// Before munmap.
HOOK_SAFE void mappings_note_unmap(uintptr_t start, size_t size);

// After mprotect has succeeded.
HOOK_SAFE void mappings_note_protect(uintptr_t start, size_t size, int protection,
                                     uintptr_t caller);

// Around mremap: takes out the old pages, and gives what they were to mappings_put.
HOOK_SAFE uintptr_t mappings_lift(uintptr_t start, size_t size);
HOOK_SAFE void mappings_put(uintptr_t start, size_t size, uintptr_t lifted);

HOOK_SAFE void mappings_after_fork(void);
