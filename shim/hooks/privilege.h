// The parts of privilege.c that the syscall hook shares.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

// True if unshare with these flags, or setns for 0, needs the worker out of the way.
HOOK_SAFE bool privilege_moves_process(long flags);

// Around the installing of a seccomp filter; `program` is 0 for strict mode. Give the second what
// the first returned.
HOOK_SAFE bool privilege_before_filter(uintptr_t program);
HOOK_SAFE void privilege_after_filter(bool went_passive, bool installed);

enum { SECCOMP_STRICT_MODE = 1, SECCOMP_FILTER_MODE = 2 };

HOOK_SAFE bool privilege_prctl_installs_filter(int option, int mode, uintptr_t program);
