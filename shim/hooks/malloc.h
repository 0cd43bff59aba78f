// The part of malloc.c that the fork hook shares.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

// True if one of the real allocator's functions starts at `address`.
HOOK_SAFE bool malloc_is_entry(uintptr_t address);
