// The threadcreate profile: how many threads each stack has created.
#pragma once

#include "shim/profiles/store/counters.h"

extern struct counters threadcreate_counters;

// Counts a thread that was created.
HOOK_SAFE void threadcreate_count(stack_id creator);
