// Keeps different functions apart. pprof knows a function by its name alone, and our names leave
// out template arguments and parameters.
#pragma once

#include "encoder/profile.h"
#include "shim/base/context.h"

// Where functions of one process share a name, gives each what sets it apart: `encode<Json>`,
// `put(int)` or `work (a.c:12)`. Library frames are left as they are.
SERVER_ONLY void distinct_names(struct profile *profile);
