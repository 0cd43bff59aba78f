// Judges a seccomp filter before the host installs it.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

// True if the `struct sock_fprog` at `program` lets through, or refuses with an error that we can
// bear, every system call that we make. False if it might kill or trap one, or can't be read.
HOOK_SAFE bool seccomp_spares_us(uintptr_t program);
