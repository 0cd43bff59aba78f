// A thread that entered a hook or our handler before we went passive may still make a system call
// there. The host's seccomp filter must not go in until every such thread has left our code.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <sys/types.h>

// Once we are passive, waits until every thread but `except` has left our code, or for a few
// seconds. `are_all_known` says that this is the server thread, and that it has just scanned /proc
// for threads.
HOOK_SAFE void grace_period_wait(pid_t except, bool are_all_known);
