// Finds where event loops are while they stall.
#pragma once

#include "shim/profiles/store/counters.h"

// The stalls profile. Its columns are stalls and nanoseconds, and its label's first word is an enum
// wait_kind, or WATCHDOG_RUNNABLE.
extern struct counters watchdog_counters;
enum { WATCHDOG_RUNNABLE = UINT8_MAX };
