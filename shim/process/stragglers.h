// Threads that entered our code while we were active, and may yet make a system call there.
#pragma once

#include "shim/base/context.h"

// Once we are passive, waits until there can be none, or a few seconds have gone by.
HOOK_SAFE void stragglers_await(void);
