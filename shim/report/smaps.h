// The kernel's list of this process's mappings, with what is resident in each.
#pragma once

#include "shim/base/arena.h"

#include <stdint.h>

enum smaps_kind {
    SMAPS_ANONYMOUS,
    SMAPS_BREAK, // [heap]
    SMAPS_MAIN_STACK,
    SMAPS_FILE,   // the kernel's own code too
    SMAPS_SHARED, // memory that has only a file's form: anonymous, System V, memfd or in /dev/shm
};

struct smaps_region {
    uintptr_t start, end;
    enum smaps_kind kind;
    bool is_accessible;
    bool is_unreserved; // MAP_NORESERVE
    int64_t resident;
    int64_t anonymous; // of that; in a file, the pages that have been written to
};

struct smaps {
    struct smaps_region *regions; // by address
    size_t count, capacity;
};

// False if /proc can't be read, or there is no memory.
SERVER_ONLY bool smaps_read(struct arena *arena, struct smaps *smaps);

// The resident bytes of a range of anonymous memory, which need not be whole pages. It reads
// nothing there.
SERVER_ONLY int64_t smaps_resident(uintptr_t start, uintptr_t end);
