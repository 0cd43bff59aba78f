// The parts of privilege.c that the syscall hook shares.
#pragma once

#include "shim/sandbox/seccomp.h"

#include <stdbool.h>
#include <stdint.h>

// True if unshare with these flags, or setns for 0, needs the server thread out of the way.
HOOK_SAFE bool privilege_moves_process(long flags);

HOOK_SAFE void privilege_note_prctl(int option, int mode);

HOOK_SAFE bool privilege_prctl_installs_filter(int option, int mode, uintptr_t program);
