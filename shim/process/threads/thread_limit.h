// RLIMIT_NPROC and a cgroup's pids.max count our threads too. When the host fails to start a thread
// or a process because of them, a server thread ends: that of another process in the group if
// possible, or else our own.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>

// Start one as zero.
struct thread_limit_attempt {
    unsigned tries;
    bool is_last;
};

// After the call has failed with EAGAIN. True if it is worth making again. Keeps errno.
HOOK_SAFE bool thread_limit_should_retry(struct thread_limit_attempt *attempt);

// For SERVER_JOB_GIVE_WAY to call, if it has asked another process to give way.
SERVER_ONLY void thread_limit_note_asked(void);
