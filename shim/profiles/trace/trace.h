// The execution trace's events, as the hooks report them. Each is called only if trace_is_on, on
// the thread that it is about, and keeps errno.
//
// A wait is recorded whole, when it ends, so a call that turns out not to wait costs two readings
// of the clock. The server finds the waits that are still open by looking at the threads.
#pragma once

#include "shim/process/threads/threads.h"

extern _Atomic bool trace_on __attribute__((visibility("hidden")));

SIGNAL_SAFE static inline bool trace_is_on(void) {
    return unlikely(atomic_load_explicit(&trace_on, memory_order_relaxed));
}

// Not every wait gets here: its thread may be cancelled, or jump out of it.
SIGNAL_SAFE void trace_wait_ended(const struct thread_wait *wait, int64_t now);

// A read or write that was blocked when the trace began has no hook to return through. Its thread
// calls this before its next event, to end that wait.
SIGNAL_SAFE void trace_end_early_io(void);

// Before a call that may end one other thread's wait for `object`, or any number of them.
SIGNAL_SAFE void trace_wake(uintptr_t object, bool wakes_all);

HOOK_SAFE void trace_thread_creating(const struct thread *child);
HOOK_SAFE void trace_thread_started(struct thread *thread);
HOOK_SAFE void trace_thread_exiting(struct thread *thread);

// From the sampler's handler, once the thread's latest sample is in its record.
SIGNAL_SAFE void trace_cpu_sample(struct thread *thread);

// For a forked child or a process that goes passive, whether or not a trace is on. The buffers stay
// mapped, since a write may be under way, or may have been interrupted by the fork.
HOOK_SAFE void trace_stop(void);
