#include "shim/profiles/timer.h"

#include "shim/base/clock.h"
#include "shim/process/self.h"
#include "shim/process/signal.h"

#include <sys/resource.h>

// The kernel's struct sigevent, whose thread field libcs name differently.
struct notification {
    union sigval value;
    int signal, kind, thread;
    int padding[11];
};

static _Atomic uint64_t timer_count, most_timers;

static int create(struct thread *thread) {
    struct notification notification = {.value = signal_mark(thread),
                                        .signal = signal_sampling,
                                        .kind = SIGEV_THREAD_ID,
                                        .thread = thread->id};
    int id = 0, other = 0;
    if (++timer_count > most_timers ||
        KERNEL(timer_create, clock_of_thread(thread->id), &notification, &id) != 0) {
        timer_count--;
        return 0;
    }
    if (atomic_compare_exchange_strong(&thread->timer, &other, id + 1))
        return id + 1;
    KERNEL(timer_delete, id);
    timer_count--;
    return other;
}

// The kernel does not reuse ids, so setting one that was just deleted only fails.
bool timer_set(struct thread *thread, int64_t first, int64_t period) {
    if (!self_is_active() || thread->is_deaf)
        return false;
    int timer = thread->timer;
    struct itimerspec times = {clock_timespec(period), clock_timespec(first)};
    if ((!timer && !(timer = create(thread))) ||
        KERNEL(timer_settime, timer - 1, 0, &times, NULL) != 0)
        return false;
    thread->timer_period = period;
    return true;
}

void timer_remove(struct thread *thread) {
    int timer = atomic_exchange(&thread->timer, 0);
    thread->timer_period = 0;
    if (timer) {
        KERNEL(timer_delete, timer - 1);
        timer_count--;
    }
}

void timer_read_limit(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    KERNEL(prlimit64, 0, RLIMIT_SIGPENDING, NULL, &limit);
    most_timers = limit.rlim_cur / 2;
}

void timer_after_fork(void) {
    timer_count = 0;
}
