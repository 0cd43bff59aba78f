// PPROF_DIR_LIMIT: bounds the disk space of the files that all processes have written there.
#pragma once

#include "shim/base/context.h"

// After writing: removes the oldest of our files if the rest may not fit. Ours are known by their
// exact names.
SERVER_ONLY void dir_limit_enforce(void);
