// The server, as shim.c sees it.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>

// At load, on the host's thread, after the settings: resolves the address and sets up the token and
// https. False, with the reason logged, if there is to be no server.
HOOK_SAFE bool server_prepare(void);

// As the server thread's first task, at load and again in each forked child: takes the address or
// joins the process that has it, and starts the tasks that serve. At load the host's thread waits
// for this, so it waits for another process only briefly, and only to hear of a refusal. True if
// this process joined another's group.
SERVER_ONLY bool server_begin(void);

// In a forked child, which `is_in_profile` if the leader will ask it for a timed profile.
HOOK_SAFE void server_after_fork(bool is_in_profile);

// True if a request in progress would lose something if the process exited now.
SIGNAL_SAFE bool server_has_unfinished_work(void);

// As the process exits or execs: hurries the requests in progress, and returns once they have been
// answered. The host waits for this only for a bounded time. After a failed exec, serving goes on.
SERVER_ONLY void server_finish(void);
