// The threadcreate profile: how many threads each stack has created.
#pragma once

#include "shim/stack/tally.h"

extern struct tally threadcreate_tally;

// The calling thread's stack, before it creates a thread.
HOOK_SAFE stack_id threadcreate_capture(void);

// Counts a thread that was created.
HOOK_SAFE void threadcreate_count(stack_id creator);
