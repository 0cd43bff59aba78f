// With one thread, glibc does not lock its heap, so a signal handler that interrupts malloc and
// then allocates or calls exit usually gets away with it. Our thread makes glibc lock, and that
// handler would wait for its own thread for ever.
#pragma once

#include "shim/base/context.h"

// If the host's only thread is asleep on one of libc's own locks, releases that lock.
SERVER_ONLY void heap_lock_end_deadlock(void);
