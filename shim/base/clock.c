#include "shim/base/clock.h"

#include "shim/base/libc.h"

// The low bits of a CPU clock's id give its kind. This kind is one thread's exact time.
enum { THREAD_SCHEDULER_CLOCK = 6, CLOCK_KIND_BITS = 3 };

static int ask_kernel(clockid_t clock, struct timespec *time) {
    return (int)KERNEL(clock_gettime, clock, time);
}

static int (*_Atomic ask_libc)(clockid_t, struct timespec *);
static _Atomic bool avoids_counter;

void clock_start(void) {
    ask_libc = (int (*)(clockid_t, struct timespec *))libc_own_clock();
}

void clock_avoid_counter(void) {
    avoids_counter = true;
}

OWN_WORK static int64_t read_clock(clockid_t clock) {
    struct timespec time = {0};
    (ask_libc && !avoids_counter ? ask_libc : ask_kernel)(clock, &time);
    return clock_nanoseconds(time);
}

int64_t clock_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_coarse(void) {
    return read_clock(CLOCK_MONOTONIC_COARSE);
}

int64_t clock_tick(void) {
    struct timespec tick = clock_timespec(4 * MILLISECOND);
    KERNEL(clock_getres, CLOCK_MONOTONIC_COARSE, &tick);
    return clock_nanoseconds(tick);
}

int64_t clock_calendar(void) {
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_uptime(void) {
    return read_clock(CLOCK_BOOTTIME);
}

clockid_t clock_of_thread(pid_t id) {
    return (clockid_t)(~(unsigned)id << CLOCK_KIND_BITS | THREAD_SCHEDULER_CLOCK);
}

int64_t clock_cpu(clockid_t clock) {
    struct timespec time = {0};
    return ask_kernel(clock, &time) == 0 ? clock_nanoseconds(time) : -1;
}

int64_t clock_kernel_time(void) {
    enum { THREAD_SAMPLED_CLOCK = 4, THREAD_USER_CLOCK = 5 };
    unsigned own = ~0U << CLOCK_KIND_BITS;
    return clock_cpu((clockid_t)(own | THREAD_SAMPLED_CLOCK)) -
           clock_cpu((clockid_t)(own | THREAD_USER_CLOCK));
}
