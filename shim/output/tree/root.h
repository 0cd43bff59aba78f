// The first process of a tree that is to get a summary: see link.h. It starts the collector, and at
// its end waits until the summary is printed. It stays the root through an exec, and in a program
// that PPROF_EXCLUDE names.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>

// At load, with the setting on: joins the tree that the environment names, or else starts one.
// Neither if the seccomp filter forbids it. True if this process is now in a tree.
HOOK_SAFE bool root_start(bool is_allowed);

// As the process ends, after its last report. `signal` is the one that is killing it, or 0. These
// do nothing in any other process than the root.
SIGNAL_SAFE void root_end(int signal);

// In exit, where libc has yet to flush stdout. The summary is to come after the program's output.
HOOK_SAFE void root_flush_stdout(void);
