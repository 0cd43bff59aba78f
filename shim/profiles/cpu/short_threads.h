// The CPU time of threads that may be too short-lived to be sampled.
//
// Timers fire only on the kernel's tick, which misses three 1 ms threads in four. So a young thread
// is sampled at every tick, and deposits its CPU time in a pool that it shares with the threads
// that have the same start routine. Each sample withdraws, and is charged with, all that was
// deposited before it. Ticks fall evenly over the threads' work, so the stacks get their true
// shares, and the total is exact.
#pragma once

#include "shim/base/clock.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/cpu/recordings.h"

// The CPU time for which a thread is young.
#define SHORT_THREADS_YOUTH (20 * MILLISECOND)

SIGNAL_SAFE void short_threads_deposit(const struct thread *thread, struct stretch stretch);
SIGNAL_SAFE struct stretch short_threads_withdraw(const struct thread *thread);

// Charges the time that is left in the pools, to short_threads_unsampled_stack.
SERVER_ONLY void short_threads_flush(void);

// The stack for time that has no sample: a made-up frame, under the start routine if it is known.
HOOK_SAFE stack_id short_threads_unsampled_stack(uintptr_t routine);

HOOK_SAFE void short_threads_after_fork(void);
