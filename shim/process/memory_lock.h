// Keeps our memory out of the host's mlockall, and so out of its RLIMIT_MEMLOCK.
#pragma once

#include "shim/base/context.h"

// What mlockall does, through libc's.
HOOK_SAFE int memory_lock_all(int (*lock_all)(int flags), int flags);

// SERVER_JOB_LOCK_MEMORY: locks the host's mappings one by one, if they fit its limit.
SERVER_ONLY void memory_lock_job(void);
