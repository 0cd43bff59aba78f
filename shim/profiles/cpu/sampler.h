// Takes stacks of running threads, on a signal, and charges all of their CPU time to some stack.
//
// A sample is charged with whatever the thread's clock has gained since the last, so a late or
// missed signal loses nothing. What is left when a thread or a recording ends is charged then.
#pragma once

#include "shim/process/threads/threads.h"
#include "shim/profiles/cpu/recordings.h"

// Shorter than any kernel's tick, so a timer with this period fires at each one.
#define SAMPLER_EVERY_TICK (500 * MICROSECOND)

// A thread signals after this many page faults. It is a prime, so that samples don't fall into step
// with a loop over pages.
enum { SAMPLER_FAULTS_PERIOD = 61 };

// A sample shows where a running thread is if the thread has used less CPU time than this since.
#define SAMPLER_RECENT (250 * MILLISECOND)

// At load: claims the signal.
HOOK_SAFE void sampler_start(void);

// The period of the timers, or 0 if nobody is asking. The server sets it.
extern _Atomic int64_t sampler_period;

// Below, `now` is the reading of the thread's CPU clock.

// Gives the thread an offset to add to its clock, once, so that threads don't all reach a period's
// end together.
SIGNAL_SAFE void sampler_give_phase(struct thread *thread);

// From Linux 6.13, changing a timer discards a tick that is on its way. If that tick has ended a
// wait in io_uring, no handler runs to resume it. So once a thread is known to make such waits, the
// server leaves its timer to it.
SIGNAL_SAFE bool sampler_may_change_timer(const struct thread *thread);

// Sets or removes the thread's timer, as sampler_period says. False if it can't have one.
SIGNAL_SAFE bool sampler_set_timer(struct thread *thread, int64_t now);

// Charges the CPU time that the thread has used since its last sample.
HOOK_SAFE void sampler_charge_remainder(struct thread *thread, int64_t now);

// The thread's latest sample, and its serial number, which is 0 if there is none to be had. Its
// stack is not held for the caller, which is the thread itself or the server.
SIGNAL_SAFE unsigned sampler_read(const struct thread *thread, struct thread_sample *sample);

// Around the host's raise of the sampling signal, which would merge with a pending tick.
SIGNAL_SAFE void sampler_before_raise(void);
SIGNAL_SAFE void sampler_after_raise(void);

HOOK_SAFE void sampler_thread_started(struct thread *thread);
HOOK_SAFE void sampler_thread_exiting(struct thread *thread);

// A child that `is_in_profile` takes one sample at its first tick, without waiting to be asked. Its
// recording, which begins once it has joined the group, charges the time so far to that sample.
HOOK_SAFE void sampler_after_fork(bool is_in_profile);
