// The socket at PPROF_ADDR.
#pragma once

#include "shim/base/io/descriptor.h"

// 0, or the errno that says why not. A Unix socket's file is replaced if nobody listens at it.
SERVER_ONLY int listener_open(struct descriptor *listener);

// One line: where we serve, or why we don't.
SERVER_ONLY void listener_announce(struct descriptor *listener);
SERVER_ONLY void listener_complain(const char *reason);

// Keeps that line for later, as log_postpone does.
SERVER_ONLY void listener_postpone_complaint(const char *reason);
