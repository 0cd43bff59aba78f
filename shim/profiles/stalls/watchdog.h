// Watches the turns of event loops from the server thread, and looks at a thread once its turn has
// lasted half of PPROF_STALL. Until then it makes no system call for it, and while all loops sleep,
// so does the watchdog.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// SERVER_JOB_WATCH_LOOPS.
SERVER_ONLY void watchdog_job(void);

// Since the process began.
struct watchdog_tally {
    bool has_loop;
    size_t excused; // long turns that were no stalls
    int64_t excused_time;
};
SERVER_ONLY struct watchdog_tally watchdog_tally(void);
