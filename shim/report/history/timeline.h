// The task that adds points to the history, and takes its CPU samples.
#pragma once

#include "shim/base/context.h"

// At load and in each forked child.
SERVER_ONLY void timeline_begin(void);

// Adds a point now, unless there is a very recent one.
SERVER_ONLY void timeline_catch_up(void);

// The same without a wall sample, which would give all the time since the last point to `exit`.
SERVER_ONLY void timeline_catch_up_at_exit(void);

// After a rate has changed.
SERVER_ONLY void timeline_apply_settings(void);
