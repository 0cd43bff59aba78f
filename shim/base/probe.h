// Reading memory that may not be there. The kernel is asked about each page before we touch it.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Remembers the last page that was found readable. Start it at zero, and keep it only briefly.
struct probe {
    uintptr_t block;
    bool copies;
    int sockets[2];
};

// For memory that a running thread may unmap at any moment: this probe's reads are the kernel's
// copies, through a pair of sockets, so they can't fault. It is good until the next yield.
SERVER_ONLY struct probe probe_copying(void);

SIGNAL_SAFE bool probe_is_readable(struct probe *probe, uintptr_t address, size_t size);
SIGNAL_SAFE bool probe_read(struct probe *probe, uintptr_t address, void *bytes, size_t size);
