// What is written when a signal is about to kill the process.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>

// At load. `finish` is what the server does at any exit. A crash's own file needs the directory.
HOOK_SAFE void death_start(void (*finish)(int signal), bool has_directory);

// Around our work in exit. From then on, a crash of another thread waits for the process to end.
SIGNAL_SAFE void death_note_delayed_exit(bool is_delayed);

// True of the signals that dump core.
SIGNAL_SAFE bool death_is_crash(int signal);

// As `SIGTERM`, or `SIGBUS (bus error)`.
struct death_signal {
    char text[48];
};
SERVER_ONLY struct death_signal death_describe(int signal);
