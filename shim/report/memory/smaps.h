// The kernel's list of this process's mappings, with what is resident in each.
#pragma once

#include "shim/base/io/descriptor.h"
#include "shim/base/memory/arena.h"

#include <stdint.h>

enum smaps_kind {
    SMAPS_ANONYMOUS,
    SMAPS_BREAK, // [heap]
    SMAPS_MAIN_STACK,
    SMAPS_FILE,   // the kernel's own code too
    SMAPS_SHARED, // listed as a file, but only memory: MAP_SHARED, System V, memfd or /dev/shm
};

struct smaps_region {
    uintptr_t start, end;
    enum smaps_kind kind;
    bool is_accessible;
    bool is_unreserved; // MAP_NORESERVE
    int64_t resident;
    int64_t proportional; // with each page divided among the processes that share it
    int64_t anonymous;    // of the resident; in a file, the pages that have been written to
};

struct smaps {
    struct arena *arena;
    struct smaps_region *regions; // by address
    size_t count, capacity;
};

// False if /proc can't be read, or there is no memory.
SERVER_ONLY bool smaps_read(struct arena *arena, struct smaps *smaps);

// Opens the kernel's table of pages. A process that setuid has left non-dumpable is refused it.
SERVER_ONLY void smaps_open_pages(struct descriptor *pages);

// The resident bytes of a range of anonymous memory, which need not be whole pages, or -1 if the
// kernel can't be asked. It reads nothing there.
SERVER_ONLY int64_t smaps_resident(struct descriptor *pages, uintptr_t start, uintptr_t end);
