// The task that adds points to the history, and takes its CPU samples.
#pragma once

#include "shim/base/context.h"

// At load and in each forked child.
SERVER_ONLY void timeline_begin(void);

// Adds a point now, unless there is a very recent one.
SERVER_ONLY void timeline_catch_up(void);

// After a rate has changed.
SERVER_ONLY void timeline_apply_settings(void);
