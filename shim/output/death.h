// What is written when a signal is about to kill the process.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>

// At load. `finish` is what the server does at any exit. A crash's own file needs the directory.
HOOK_SAFE void death_start(void (*finish)(int signal), bool has_directory);

// True of the signals that dump core.
SIGNAL_SAFE bool death_is_crash(int signal);

// As `SIGTERM`, or `SIGBUS (bus error)`.
struct death_signal {
    char text[48];
};
SERVER_ONLY struct death_signal death_describe(int signal);
