// What we do about seccomp filters.
//
// Under one that is in force at load, we give up each feature that it forbids. One that the host
// installs later, and that spares us, goes in with the server thread away, so that its successor is
// under it too. Before any other we stop for good, and make no system call from then on. Threads
// take turns at this.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

// At load: tests an inherited filter, and logs which of the features asked for it forbids.
struct sandbox_allowance {
    bool anything, serving, files;
};
HOOK_SAFE struct sandbox_allowance sandbox_start(void);

// Around the call. `program` is its `struct sock_fprog`, or 0 for strict mode.
HOOK_SAFE void sandbox_before_filter(uintptr_t program);
HOOK_SAFE void sandbox_after_filter(void);

// Keeps filters out meanwhile. Neither makes a system call. A forked child ends its parent's turn.
HOOK_SAFE void sandbox_take_turn(void);
HOOK_SAFE void sandbox_end_turn(void);
