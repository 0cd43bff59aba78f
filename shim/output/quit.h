// PPROF_SIGQUIT: the thread dump on stderr, before the signal does what it would have done.
#pragma once

#include "shim/base/context.h"

// At load.
HOOK_SAFE void quit_start(void);
