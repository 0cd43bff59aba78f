// Takes stacks of running threads, on a signal, and accounts for all of their CPU time.
//
// A sample is charged with whatever the thread's clock has gained since the last, so a late or
// missed signal loses nothing. What is left when a thread or a recording ends is charged then.
#pragma once

#include "shim/process/threads.h"
#include "shim/profiles/cpu.h"

// At load: claims the signal.
HOOK_SAFE void sampler_start(void);

// Opens a recording and sets the timers; NULL if too many are open. `since_start` also counts the
// time that no earlier recording has. Without a table it only keeps samples coming, for a caller
// that takes them from the threads' records or the trace.
SERVER_ONLY struct cpu_recording *sampler_begin(struct counters *table, int64_t period,
                                                int64_t deadline, bool since_start);

// Waits out the deadline as task_sleep does, giving timers to threads that turn up meanwhile.
SERVER_ONLY void sampler_sleep(int64_t deadline);

// Gives timers to threads that have turned up. It does nothing if it was called very lately.
SERVER_ONLY void sampler_tend(void);

// Closes the recording, which may be NULL.
SERVER_ONLY void sampler_end(struct cpu_recording *recording);

// Makes records for threads that we did not see start.
SERVER_ONLY bool sampler_scan_threads(void);

// While a recording is open: asks a pinned thread for a sample at its next tick.
SERVER_ONLY bool sampler_ask(struct thread *thread);

// The thread's latest sample, and its serial number, which is 0 if there is none to be had. Its
// stack is not held for the caller, which is the thread itself or the server.
SIGNAL_SAFE unsigned sampler_read(const struct thread *thread, struct thread_sample *sample);

// How many threads could not be given a timer when that was last tried.
SERVER_ONLY size_t sampler_untimed(void);

HOOK_SAFE void sampler_thread_started(struct thread *thread);
HOOK_SAFE void sampler_thread_exiting(struct thread *thread);

// Removes every timer. The process is no longer active, so none is made again.
HOOK_SAFE void sampler_stop(void);

HOOK_SAFE void sampler_after_fork(void);
