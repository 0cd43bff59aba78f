// Judges a seccomp filter before the host installs it.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

enum { SECCOMP_STRICT_MODE = 1, SECCOMP_FILTER_MODE = 2 };

// In both, `program` is the address of a `struct sock_fprog`, or 0 for strict mode.

// True if it lets through, or refuses with an error that we can bear, every system call that we
// make. False if it might kill or trap one, or can't be read. Optional calls that it might kill are
// just given up.
HOOK_SAFE bool seccomp_spares_us(uintptr_t program);

// True if the kernel is sure not to install it for this thread.
HOOK_SAFE bool seccomp_will_be_refused(uintptr_t program);
