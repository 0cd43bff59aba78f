// Watches for memory use to cross the line that PPROF_DUMP_AT draws.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>

// Calls `on_crossing` each time, until the task is hurried. A forked child that is born above the
// line has not crossed it. Without /proc it logs a line and returns.
SERVER_ONLY void threshold_watch(bool is_forked, void (*on_crossing)(void));
