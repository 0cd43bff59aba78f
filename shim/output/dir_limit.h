// PPROF_DIR_LIMIT: bounds the files that all processes together have written to the directory.
#pragma once

#include "shim/base/context.h"

// Removes the oldest of our files until the rest fit. Ours are known by their exact names.
SERVER_ONLY void dir_limit_enforce(void);
