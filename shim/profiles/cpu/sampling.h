// The server's side of the sampler: starts and ends recordings, and keeps a timer on each thread.
//
// A recording adds up to what the process's clock has gained, less our thread's. Each thread is
// charged with its own clock's time, sampled or not, and the rest goes to FRAME_NOT_SAMPLED.
#pragma once

#include "shim/profiles/cpu/sampler.h"

// The CPU time of the process, less our thread's.
SERVER_ONLY int64_t sampling_host_time(void);

// Opens a recording and sets the timers; NULL if too many are open. It counts from the host's time
// `origin`. Without a table it only keeps samples coming, for a caller that takes them from the
// threads' records or the trace.
enum { SAMPLING_NOW = -1 };
SERVER_ONLY struct sampler_recording *sampling_begin(struct counters *table, int64_t period,
                                                     int64_t origin);

// Brings the table of a recording, which may be NULL, to within about a period of the host's time.
SERVER_ONLY void sampling_catch_up(struct sampler_recording *recording);

// Waits out the deadline as task_sleep does, giving timers to threads that turn up meanwhile.
SERVER_ONLY void sampling_sleep(int64_t deadline);

// Gives timers to threads that have turned up. It may be called often: most calls do nothing.
SERVER_ONLY void sampling_tend(void);

// Closes the recording, which may be NULL. Returns the origin for one that is to follow on from it.
SERVER_ONLY int64_t sampling_end(struct sampler_recording *recording);

// The same pair for page faults, which need perf events and no timers. Don't end a NULL recording.
SERVER_ONLY struct sampler_recording *sampling_begin_faults(struct counters *table);
SERVER_ONLY void sampling_end_faults(struct sampler_recording *recording);

// Makes records for threads that we did not see start. False if /proc can't be read.
SERVER_ONLY bool sampling_scan_threads(void);

// Asks a pinned thread for a sample at its next tick. False if it can't have a timer.
//
// With no recording open, that tick removes the timer. A thread may sleep before then, so the
// caller stops asking once it no longer wants the sample.
SERVER_ONLY bool sampling_ask(struct thread *thread);
SERVER_ONLY void sampling_stop_asking(struct thread *thread);

// How many threads could not be given a timer when that was last tried.
SERVER_ONLY size_t sampling_untimed(void);
