// Whether the kernel has lately held this process back, for passing its cgroup's limit on CPU time.
#pragma once

#include "shim/base/memory/arena.h"

// The kernel has only totals. This reads them twice a minute, however often it is called.
SERVER_ONLY void throttling_follow(void);

// A sentence if that has happened in a quarter of the recent periods, or NULL.
SERVER_ONLY const char *throttling_describe(struct arena *arena);
