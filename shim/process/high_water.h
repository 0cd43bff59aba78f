// A table's high-water mark: the size at which it asks the server thread to reclaim.
//
// The table keeps growing until the server gets to it, so a mark lies well below the table's limit.
#pragma once

#include "shim/process/threads/server_thread.h"

#include <stdatomic.h>

// Zero is a mark that the table passes when it first reaches `step`.
struct high_water {
    _Atomic uint32_t base; // the table's size after it was last reclaimed
    _Atomic bool is_passed;
};

// Call it after adding to a table that now has `count` items. A large table may grow by a quarter,
// so that the time spent reclaiming stays in proportion to the items added.
SIGNAL_SAFE static inline void high_water_check(struct high_water *mark, uint32_t count,
                                                uint32_t step) {
    uint32_t base = mark->base;
    if (count >= base + (base / 4 > step ? base / 4 : step) && !mark->is_passed &&
        !atomic_exchange(&mark->is_passed, true))
        server_jobs_post(SERVER_JOB_RECLAIM);
}

SERVER_ONLY static inline void high_water_reset(struct high_water *mark, uint32_t count) {
    mark->base = count;
    mark->is_passed = false;
}
