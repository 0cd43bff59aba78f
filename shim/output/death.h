// What is written when a signal is about to kill the process.
#pragma once

#include "shim/base/context.h"

// At load. `finish` is what the server does at any exit.
HOOK_SAFE void death_start(void (*finish)(void));
