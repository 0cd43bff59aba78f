// Ticks that nobody has asked for: those of the history at its default rate, and of the watchdog.
// They are sent only where the host can't notice them.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

// NULL if such ticks are harmless here and now. Otherwise the reason, as the end of a sentence.
SERVER_ONLY const char *unasked_obstacle(void);

// Sets settings.history_hz to the rate in force, and returns it: the user's if one was given, and
// otherwise the default, or 0 while there is an obstacle.
SERVER_ONLY int64_t unasked_review_history_hz(void);

// A sentence on why the history has no CPU samples by default, and what to do. NULL if it has them,
// or if the user has given a rate.
SERVER_ONLY const char *unasked_history_caveat(void);

// Before the history's first recording: pauses the task, so that a short program pays for no timer.
SERVER_ONLY void unasked_await_start(void);

// True if the only open recording is the history's, at its default rate.
SIGNAL_SAFE bool unasked_ticks_only(void);

// The kernel completes io_uring's requests inside whatever wait their thread is in, and fires its
// CPU timer there too. So a tick can cut any wait short in a host that has requests in flight.
//
// The first says that the calling thread may have some, and takes its unasked-for timer away. The
// second says that a ring was made through our hook of `syscall`, which will see how it is used.
// The third looks for any other ring, as often as that is cheap.
SIGNAL_SAFE void unasked_note_ring_requests(void);
SIGNAL_SAFE void unasked_note_hooked_ring(void);
SERVER_ONLY void unasked_look_for_ring(void);

// Says that the host has a timer which sends signal `number`. If that is ours, a tick could be
// pending where the host blocks it, and be taken for one of its own.
SIGNAL_SAFE void unasked_note_host_timer(int number);

// True from when a ring or such a timer is found until the server ends the history's recording,
// which it does within a second.
SIGNAL_SAFE bool unasked_must_stop(void);
