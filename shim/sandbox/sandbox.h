// What we do about seccomp filters.
//
// If a filter is in force at load, we give up each feature that it forbids. If the host installs
// one that allows what we need, the server thread steps aside for the call, so that the next one
// inherits the filter. Before any other filter we go passive: we stop for good, and make no system
// call from then on. Only one thread at a time may install a filter or run our constructor.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

// At load: tests an inherited filter, and logs which of the features asked for it forbids.
struct sandbox_allowance {
    bool anything, serving, files, summary;
};
HOOK_SAFE struct sandbox_allowance sandbox_start(void);

// Around the call. `program` is its `struct sock_fprog`, or 0 for strict mode.
HOOK_SAFE void sandbox_before_filter(uintptr_t program);
HOOK_SAFE void sandbox_after_filter(void);

// A spin lock that keeps other threads from installing a filter. Neither function makes a system
// call. A forked child must release it, in case another thread of its parent held it.
HOOK_SAFE void sandbox_take_turn(void);
HOOK_SAFE void sandbox_end_turn(void);
