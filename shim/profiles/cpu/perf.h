// A perf event on each thread: the sampler's second engine, for what a timer can't do.
//
// The server thread owns the descriptors, in its own table. An event counts only user time, so its
// signal never arrives inside a system call. If that is a real-time signal, it may send a limited
// number, and is given more as the thread takes them, so that it can't fill the user's queue.
#pragma once

#include "shim/process/threads/thread.h"

#include <signal.h>

enum perf_kind { PERF_CLOCK, PERF_FAULTS, PERF_KINDS, PERF_NONE = PERF_KINDS };

// Why no event can be opened, as the end of a sentence; or NULL.
SERVER_ONLY const char *perf_obstacle(void);

// From now on each thread signals after every `period` nanoseconds or faults; 0 is never.
SERVER_ONLY void perf_set(enum perf_kind kind, int64_t period);

// How many threads needed an event and had none, when perf_job last ran.
SERVER_ONLY size_t perf_unserved(enum perf_kind kind);

// The kind of event that sent a signal to this thread, or PERF_NONE.
SIGNAL_SAFE enum perf_kind perf_take_signal(struct thread *thread, const siginfo_t *information);

// True of a signal that may be from an event which its thread no longer knows.
SIGNAL_SAFE bool perf_may_have_sent(const siginfo_t *information);

// For a sampling signal that this thread has taken by waiting for it: true if it came from one of
// our events or timers, and so is not the host's.
SIGNAL_SAFE bool perf_discards(const siginfo_t *information);

// Takes every tick that is pending for this thread, from an event or a timer.
SIGNAL_SAFE void perf_discard_pending(void);

// The host has been sent a sampling signal of its own. Events stop before this returns, so that
// none of their signals can queue up beside it.
SIGNAL_SAFE void perf_make_way(struct thread *thread);

// A thread takes many faults as it starts, so during a fault profile a new one waits for its event.
HOOK_SAFE void perf_thread_started(void);

// Opens and closes events as threads and limits require, and tops up their allowances.
SERVER_ONLY void perf_job(void);

// A signal that was left pending would kill the next program. So this stops the events, and
// discards the signals that they have already sent to this thread.
SIGNAL_SAFE void perf_before_exec(void);
