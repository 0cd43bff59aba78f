// Ticks that nobody has asked for: those of the history at its default rate, and of the watchdog.
// They are sent only where the host can't notice them.
#pragma once

#include "shim/base/context.h"

#include <stdint.h>

// NULL if such ticks are harmless here and now. Otherwise the reason, as the end of a sentence.
SERVER_ONLY const char *unasked_obstacle(void);

// Sets settings.history_hz to the rate in force, and returns it: the user's if one was given, and
// otherwise the default, or 0 while there is an obstacle.
SERVER_ONLY int64_t unasked_review_history_hz(void);

// A sentence on why the history has no CPU samples by default, and what to do. NULL if it has them,
// or if the user has given a rate.
SERVER_ONLY const char *unasked_history_caveat(void);
