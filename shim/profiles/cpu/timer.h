// A timer on each thread's CPU clock, which exists only while samples are wanted.
//
// The kernel checks such a timer at its tick, and only for the thread that is running. So it never
// wakes a thread that sleeps. A thread and the server may both set its timer.
#pragma once

#include "shim/process/threads/threads.h"

// Signals after `first` nanoseconds of CPU time, and then every `period`. False if there can be no
// timer for this thread.
SIGNAL_SAFE bool timer_set(struct thread *thread, int64_t first, int64_t period);

// For the thread itself: SERVER_JOB_WATCH_LOOPS is to run if its loop is in a turn after `delay` of
// elapsed time, or with 0 never. False if that can't be had. A thread has this second timer only
// while it has the first.
SIGNAL_SAFE bool timer_set_alarm(struct thread *thread, int64_t delay);

SIGNAL_SAFE void timer_remove(struct thread *thread);
SIGNAL_SAFE void timer_remove_all(void);

// The user's limit on queued signals.
SERVER_ONLY int64_t timer_limit(void);

// The host has met that limit. Removes every timer, and allows none until the next review. True if
// the host's call is worth making again.
SIGNAL_SAFE bool timer_give_way(void);

// Each timer counts against a limit on queued signals that all of the user's processes share, so we
// make none once half of that is in use. This allows some more timers, and returns how far the user
// is below that half. If that is negative, we should remove so many.
SERVER_ONLY int64_t timer_review_limit(void);

// True if no more timers may be made until the next review.
SERVER_ONLY bool timer_is_at_limit(void);

// Call it when sampling ends. By the next time, others may have used what the last review allowed.
SIGNAL_SAFE void timer_allow_none(void);

// With `allows_one`, the child may have one timer before its own review, if its parent found the
// user far from the limit.
HOOK_SAFE void timer_after_fork(bool allows_one);
