// The execution trace of this process, sent as it is recorded.
#pragma once

#include "shim/base/memory/arena.h"

#include <stdint.h>

// False if the client is gone.
typedef bool trace_sender(void *context, const void *bytes, size_t size);

// Sends the file's header once recording has begun, and then a generation about every second. On
// task_hurry it ends early, with a valid trace. Gives NULL, or a one-line refusal if nothing was
// sent.
SERVER_ONLY const char *trace_report(struct arena *arena, int64_t duration, trace_sender *send,
                                     void *context);
