// A perf event on each thread: the sampler's second engine, for what a timer can't do.
//
// The server thread owns the descriptors, in its own table. An event counts only user time, so its
// signal never arrives inside a system call. It may send a limited number of signals, and is given
// more as the thread takes them, so a thread that blocks our signal can't fill the user's queue.
#pragma once

#include "shim/process/threads/thread.h"

#include <signal.h>

enum perf_kind { PERF_CLOCK, PERF_FAULTS, PERF_KINDS, PERF_NONE = PERF_KINDS };

// Why no event can be opened, as the end of a sentence; or NULL.
SERVER_ONLY const char *perf_obstacle(void);

// From now on each thread signals after every `period` nanoseconds or faults; 0 is never.
SERVER_ONLY void perf_set(enum perf_kind kind, int64_t period);

// How many threads that have been running had no event when that was last looked at.
SERVER_ONLY size_t perf_unserved(enum perf_kind kind);

// The kind of event that sent a signal to this thread, or PERF_NONE.
SIGNAL_SAFE enum perf_kind perf_take_signal(struct thread *thread, const siginfo_t *information);

// True of a signal that may be from an event which its thread no longer knows.
SIGNAL_SAFE bool perf_may_have_sent(const siginfo_t *information);

// True if a sampling signal that this thread has waited for is an event's or a timer's of ours.
SIGNAL_SAFE bool perf_discards(const siginfo_t *information);

// The host has been sent a sampling signal of its own. Events stop before this returns, so that
// none of their signals can queue up beside it.
SIGNAL_SAFE void perf_make_way(struct thread *thread);

// A thread's first faults are many, so a new one waits a moment for its event.
HOOK_SAFE void perf_thread_started(void);
SERVER_ONLY void perf_job(void);

// The next program would be killed by a signal that was left pending, so events stop for an exec,
// and the thread then takes those that they have already sent.
SIGNAL_SAFE void perf_before_exec(void);
