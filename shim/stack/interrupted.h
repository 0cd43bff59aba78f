// What a signal handler of the host's has interrupted.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

// True if the caller is in a signal handler, and `matches` the start of a function on the stack
// that the signal interrupted.
HOOK_SAFE bool interrupted_in(bool (*matches)(uintptr_t function_start));
