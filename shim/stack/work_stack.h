// Stacks for work that needs more space than a host's thread may have left on its own.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>

// Calls `function(argument)` with signals blocked. False if it can't just now.
SIGNAL_SAFE bool work_stack_call(void (*function)(void *), void *argument);

HOOK_SAFE void work_stack_after_fork(void);
