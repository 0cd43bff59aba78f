// Looks at an event loop's thread from the server thread, once its turn has lasted about half of
// PPROF_STALL. It sleeps while all turns are short, unless a loop can have no alarm.
#pragma once

#include "shim/base/context.h"

#include <stddef.h>
#include <stdint.h>

// SERVER_JOB_WATCH_LOOPS.
SERVER_ONLY void watchdog_job(void);

// Since the process began.
struct watchdog_tally {
    size_t excused; // long turns that were no stalls
    int64_t excused_time;
};
SERVER_ONLY struct watchdog_tally watchdog_tally(void);
