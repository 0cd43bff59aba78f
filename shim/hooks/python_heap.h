// Python's small objects, which come from its own arenas and never reach malloc.
#pragma once

#include "shim/base/context.h"

#include <stdint.h>

// After an mmap by the interpreter's own code, whose return address is `caller`.
HOOK_SAFE void python_heap_note_mapping(uintptr_t caller, int flags);
