// The socket at PPROF_ADDR.
#pragma once

#include "shim/base/io/descriptor.h"

// 0, or the errno that says why not. A Unix socket's file is replaced if nobody listens at it.
SERVER_ONLY int listener_open(struct descriptor *listener);

// Logs where we serve.
SERVER_ONLY void listener_announce(struct descriptor *listener);
