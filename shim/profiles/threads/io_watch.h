// The server's part in profiles/waits/fast_io.h. While the process is busy with I/O, it lets the
// hooks jump, and once a second it dates their calls and checks that /proc still answers.
#pragma once

#include "shim/base/context.h"

// Lasts until there has been no such call for a second, or jumps are no longer safe.
SERVER_ONLY void io_watch_job(void);

// Finds the threads that are blocked in such a call, so that they can be shown without /proc.
SERVER_ONLY void io_watch_remember(void);
