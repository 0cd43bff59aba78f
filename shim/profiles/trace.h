// The execution trace's events, as the hooks report them. Each is called only if trace_is_on, on
// the thread that it is about, and keeps errno.
#pragma once

#include "shim/process/threads.h"

extern _Atomic bool trace_on __attribute__((visibility("hidden")));

SIGNAL_SAFE static inline bool trace_is_on(void) {
    return unlikely(atomic_load_explicit(&trace_on, memory_order_relaxed));
}

// A wait may begin and never end: its thread may be cancelled, or jump out of it.
SIGNAL_SAFE void trace_wait_began(const struct thread_wait *wait);
SIGNAL_SAFE void trace_wait_ended(const struct thread_wait *wait);

// Before a call that may end other threads' waits for `object`.
SIGNAL_SAFE void trace_wake(uintptr_t object);

HOOK_SAFE void trace_thread_creating(const struct thread *child);
HOOK_SAFE void trace_thread_started(struct thread *thread);
HOOK_SAFE void trace_thread_exiting(struct thread *thread);

// From the sampler's handler, once the thread's latest sample is in its record.
SIGNAL_SAFE void trace_cpu_sample(struct thread *thread);

// Called whether or not a trace is on.
HOOK_SAFE void trace_stop_for_good(void);
HOOK_SAFE void trace_after_fork(void);
