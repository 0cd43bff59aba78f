// A fatal signal or _exit stops every thread at once. Where we delay it, to write files or finish
// replies, we stop the host's other threads ourselves. They never run again.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <ucontext.h>

// Returns only to the first caller, which must go on to end the process. A later caller is stopped
// too, and its stack is shown from `context`, if it gives one.
SIGNAL_SAFE void stop_other_threads(const ucontext_t *context);

SIGNAL_SAFE bool stop_is_ending(void);

// Stops the calling thread if another has begun to end the process.
SIGNAL_SAFE void stop_if_ending(void);

// If the process is ending, stops the threads that we did not see start, such as those that libc
// creates for itself.
SERVER_ONLY void stop_unlisted_threads(void);
