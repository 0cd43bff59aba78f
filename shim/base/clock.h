// Time, in nanoseconds.
#pragma once

#include "shim/base/arch.h"

#include <sys/types.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define NEVER INT64_MAX

SIGNAL_SAFE static inline int64_t clock_nanoseconds(struct timespec time) {
    return time.tv_sec * SECOND + time.tv_nsec;
}

SIGNAL_SAFE static inline struct timespec clock_timespec(int64_t nanoseconds) {
    return (struct timespec){nanoseconds / SECOND, nanoseconds % SECOND};
}

// Finds libc's own clock_gettime; until then each reading is a system call. The one that goes by
// that name may be a mock, such as libfaketime, which can stand still or take a lock.
HOOK_SAFE void clock_start(void);

// libc's clock reads the processor's time-stamp counter, and prctl(PR_SET_TSC) can make that fault.
// After this call, each reading is a system call.
HOOK_SAFE void clock_avoid_counter(void);

// The monotonic clock, on which every deadline lies.
SIGNAL_SAFE int64_t clock_now(void);

// The same clock as of the kernel's last tick, for a fifth of the cost.
SIGNAL_SAFE int64_t clock_coarse(void);

// The length of that tick.
SIGNAL_SAFE int64_t clock_tick(void);

// Since 1970.
SIGNAL_SAFE int64_t clock_calendar(void);

// Since the machine started, with any time that it slept.
SIGNAL_SAFE int64_t clock_uptime(void);

// The kernel's number for the CPU clock of a thread of this process.
SIGNAL_SAFE clockid_t clock_of_thread(pid_t id);

// The calling thread's time in the kernel, as the ticks have sampled it.
SIGNAL_SAFE int64_t clock_kernel_time(void);

// The reading of a CPU clock, or -1 if its thread is gone.
SIGNAL_SAFE int64_t clock_cpu(clockid_t clock);
