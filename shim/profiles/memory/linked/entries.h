// Tells from an object's symbols which allocators it holds, and by which functions they are
// entered.
#pragma once

#include "shim/process/patch.h"

enum entries_allocator { ENTRIES_JEMALLOC, ENTRIES_TCMALLOC, ENTRIES_MIMALLOC, ENTRIES_ALLOCATORS };
extern const char *const entries_allocator_names[ENTRIES_ALLOCATORS];

// An object with this export is CPython.
#define ENTRIES_PYTHON "PyObject_GetArenaAllocator"

enum { ENTRIES_MAX = 256 };

struct entries {
    unsigned suspects;     // a bit for each allocator that it holds, or may if there are no entries
    bool is_inlined;       // into the program, where no patch would see it
    size_t count;          // 0 unless its symbols show every entry
    struct patch *patches; // NULL, or room for ENTRIES_MAX from pages_map
};

// The allocators that an object's headers and imports allow. It reads no file.
HOOK_SAFE unsigned entries_suspects(const struct dl_phdr_info *object);

// The object must be sure to stay mapped.
HOOK_SAFE struct entries entries_find(const struct dl_phdr_info *object);
