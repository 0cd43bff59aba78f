#pragma once

#include "shim/base/context.h"

// At load: lets the hooks take and release a plain mutex themselves while the host has one thread.
HOOK_SAFE void lock_start(void);

// Ends that. A second copy of libc can start threads without the first one's knowing.
HOOK_SAFE void lock_expect_second_libc(void);
