// RLIMIT_NPROC and a cgroup's pids.max count our threads too. When a call of the host's fails for
// want of a place, one of ours gives way: first another process's in the group, then this one's.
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

// For SERVER_JOB_MAKE_ROOM to call, if it has asked another process to give way.
SERVER_ONLY void thread_limit_note_asked(void);
