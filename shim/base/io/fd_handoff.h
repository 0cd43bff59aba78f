// Carries the server's descriptors from one of its threads to the next, so that neither the port
// nor a request in progress is lost when it steps aside.
//
// A private table dies with its thread. Meanwhile the descriptors wait in the queue of one socket
// in the host's table, which lasts only as long as the call that the server stepped aside for.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>

// On the host's thread, before the server leaves.
HOOK_SAFE void fd_handoff_open(void);

// On the leaving thread. Whatever is not `kept`, or can't be handed over, is lost.
SERVER_ONLY void fd_handoff_put(bool kept);

// On every new thread, first: leaves the host's table and takes what was handed over.
SERVER_ONLY void fd_handoff_take(void);

// On the host's thread, after that, and in a forked child.
HOOK_SAFE void fd_handoff_close(void);
