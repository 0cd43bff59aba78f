// Finds out whether the host allocates and frees where no hook sees it.
#pragma once

#include "shim/base/context.h"

// At load. Adds a caveat for each way in which it does.
HOOK_SAFE void bypass_check(void);
