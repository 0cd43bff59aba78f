// What each hook that replaces the program does first. If the real call returns, the hook must call
// signal_after_exec.
#pragma once

#include "shim/base/context.h"

// Beside execveat's own flags: a name with no slash is looked for along PATH.
enum { EXEC_SEARCHES = 1 };

// The file to run is named as for execveat.
HOOK_SAFE void exec_begin(int directory, const char *path, int flags);
