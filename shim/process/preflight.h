// Finds out which of our system calls are forbidden by a seccomp filter that we inherited.
//
// A process can't read its own filter, and a forbidden call may kill it. So a child of ours, which
// the host never sees, makes each call first. KERNEL then refuses those that killed the child.
#pragma once

#include "shim/process/calls.h"

// At load. Without a filter it costs one system call.
HOOK_SAFE void preflight_run(void);

// The name of a forbidden call that `use` needs, or NULL.
SIGNAL_SAFE const char *preflight_forbidden_call(enum call_use use);

// False if there is a filter and no child could be started. Timers are then taken to be forbidden.
SIGNAL_SAFE bool preflight_is_complete(void);

// True if any seccomp filter is in force for this thread now.
SIGNAL_SAFE bool preflight_has_filter(void);

// After unshare(CLONE_NEWPID) our child would be the new namespace's init, and end it by exiting.
HOOK_SAFE bool preflight_forks_into_another_namespace(void);
