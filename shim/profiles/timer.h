// A timer on each thread's CPU clock, which exists only while someone is asking for samples.
//
// The kernel checks such a timer at its tick, and only for the thread that is running. So it never
// wakes a thread that sleeps. A thread and the server may both set its timer.
#pragma once

#include "shim/process/threads.h"

// Signals after `first` nanoseconds of CPU time, and then every `period`. False if there can be no
// timer for this thread.
SIGNAL_SAFE bool timer_set(struct thread *thread, int64_t first, int64_t period);

SIGNAL_SAFE void timer_remove(struct thread *thread);

// Each timer counts against the user's limit on queued signals, so we take at most half of that.
// Call it before making many.
HOOK_SAFE void timer_read_limit(void);

HOOK_SAFE void timer_after_fork(void);
