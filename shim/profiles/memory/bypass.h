// Finds out whether the host allocates and frees where no hook sees it.
#pragma once

#include "shim/base/context.h"

// At load, after linked_start. Sets self.bypasses_allocator_hooks, and may add a caveat.
HOOK_SAFE void bypass_check(void);
