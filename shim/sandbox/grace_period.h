// Threads that entered our code while we were active, and may yet make a system call there.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <sys/types.h>

// Once we are passive, waits until there can be none but `except`, or a few seconds have gone by.
// `are_all_known` says that this is the server thread, and that it has just scanned /proc for
// threads.
HOOK_SAFE void grace_period_wait(pid_t except, bool are_all_known);
