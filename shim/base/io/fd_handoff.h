// Carries the server's descriptors from one server thread to the next. The thread ends and restarts
// around calls such as unshare and setns, and neither the port nor a request may be lost.
//
// A thread's own table dies with it. So the descriptors wait, as SCM_RIGHTS messages, in a socket
// in the host's table, which is open only during the host's call.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>

// On the host's thread, before the server thread ends.
HOOK_SAFE void fd_handoff_open(void);

// On the thread that ends. All descriptors are lost unless `kept`, as is any that can't be sent.
SERVER_ONLY void fd_handoff_put(bool kept);

// On every new thread, first: leaves the host's table and takes what was handed over.
SERVER_ONLY void fd_handoff_take(void);

// On the host's thread, after that, and in a forked child.
HOOK_SAFE void fd_handoff_close(void);
