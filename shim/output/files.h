// Profiles on disk: at exit, every PPROF_INTERVAL, and when memory passes PPROF_DUMP_AT.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>

// At load: makes PPROF_DIR absolute and creates it. False if it is unset, or is of no use, which
// gets a log line.
HOOK_SAFE bool files_prepare(void);

// At load and in each forked child: starts recording. Does nothing unless files_prepare succeeded.
SERVER_ONLY void files_begin(void);

// Writes every profile as it is now. Recording goes on, in case the process does.
SERVER_ONLY void files_finish(void);
