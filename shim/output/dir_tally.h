// Spares most writers the listing of PPROF_DIR. Each listing leaves some space free under the
// limit, and the processes add up how much of it they have used, in an extended attribute of the
// directory.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

// What a listing must leave free.
SERVER_ONLY static inline int64_t dir_tally_headroom(int64_t limit) {
    return limit / 16;
}

// Adds the space that this process has just taken. False if the caller must now list the directory,
// as it always must where no tally can be kept.
SERVER_ONLY bool dir_tally_add(int64_t limit, int64_t space);
