#include "shim/profiles/cpu/timer.h"

#include "shim/base/clock.h"
#include "shim/base/io/file.h"
#include "shim/process/self.h"
#include "shim/process/signals/signal.h"
#include "shim/process/threads/doorbell.h"
#include "shim/process/threads/server_thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

// The kernel's struct sigevent, whose thread field libcs name differently.
struct notification {
    union sigval value;
    int signal, kind, thread;
    int padding[11];
};

// The user's other processes draw on the same limit, so a review allows only 1/STEPS of what is
// free.
enum { STEPS = 8 };

static _Atomic uint64_t timer_count, most_timers;
static _Atomic bool has_made_any;

static void destroy(_Atomic int *timer) {
    int id = atomic_exchange(timer, 0);
    if (id) {
        KERNEL(timer_delete, id - 1);
        timer_count--;
    }
}

static int create(_Atomic int *timer, clockid_t clock, struct notification notification) {
    int id = 0, other = 0;
    notification.kind = SIGEV_THREAD_ID;
    if (++timer_count > most_timers || KERNEL(timer_create, clock, &notification, &id) != 0) {
        timer_count--;
        return 0;
    }
    has_made_any = true;
    if (atomic_compare_exchange_strong(timer, &other, id + 1))
        return id + 1;
    KERNEL(timer_delete, id);
    timer_count--;
    return other;
}

// The kernel does not reuse ids, so setting one that was just deleted only fails.
bool timer_set(struct thread *thread, int64_t first, int64_t period) {
    // A signal could overflow the stack of a thread that we could not give a spare one.
    bool lacks_stack = thread->state == THREAD_STARTED && !thread->spare_stack.ss_size;
    if (!self_is_active() || thread->holds_host_signal || lacks_stack)
        return false;
    int timer = thread->timer;
    struct itimerspec times = {clock_timespec(period), clock_timespec(first)};
    if (!timer)
        timer = create(
            &thread->timer, clock_of_thread(thread->id),
            (struct notification){signal_mark(thread), signal_sampling, .thread = thread->id});
    if (!timer || KERNEL(timer_settime, timer - 1, 0, &times, NULL) != 0)
        return false;
    thread->timer_period = period;
    return true;
}

// An alarm can't be pointed at another thread, so each new server thread needs a new one.
bool timer_set_alarm(struct thread *thread, int64_t delay) {
    pid_t server = server_thread_id();
    if (thread->alarm_target != server)
        destroy(&thread->alarm);
    thread->alarm_target = server;
    int alarm = thread->alarm;
    if (!alarm && server && thread->timer)
        alarm =
            create(&thread->alarm, CLOCK_MONOTONIC,
                   (struct notification){signal_mark(thread), DOORBELL_SIGNAL, .thread = server});
    struct itimerspec times = {.it_value = clock_timespec(delay)};
    return alarm && KERNEL(timer_settime, alarm - 1, 0, &times, NULL) == 0;
}

void timer_remove(struct thread *thread) {
    destroy(&thread->timer);
    destroy(&thread->alarm);
    thread->timer_period = 0;
}

// The kernel's line is "SigQ: QUEUED/LIMIT". Without /proc, only our own timers are known.
static uint64_t queued_for_user(void) {
    static const char field[] = "\nSigQ:";
    char status[4 * KIB];
    const char *found =
        file_read_text("/proc/self/status", status, sizeof status) ? strstr(status, field) : NULL;
    uint64_t queued = found ? strtoull(found + strlen(field), NULL, 10) : 0;
    return queued > timer_count ? queued : timer_count;
}

int64_t timer_limit(void) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    KERNEL(prlimit64, 0, RLIMIT_SIGPENDING, NULL, &limit);
    // gVisor reports 0 and has no limit. Where 0 is true, the kernel refuses each timer itself.
    return limit.rlim_cur == 0 || limit.rlim_cur > INT32_MAX ? INT32_MAX : (int64_t)limit.rlim_cur;
}

int64_t timer_review_limit(void) {
    int64_t spare = timer_limit() / 2 - (int64_t)queued_for_user();
    most_timers = spare > 0 ? timer_count + (uint64_t)(spare + STEPS - 1) / STEPS : 0;
    return spare;
}

bool timer_is_at_limit(void) {
    return timer_count >= most_timers;
}

void timer_allow_none(void) {
    most_timers = 0;
}

void timer_remove_all(void) {
    for (struct thread *thread = threads_first(); thread; thread = thread->next)
        timer_remove(thread);
}

// Another thread may be removing them already, so the call is worth repeating if we ever had one.
bool timer_give_way(void) {
    if (!has_made_any || !self_is_ours())
        return false;
    timer_allow_none();
    timer_remove_all();
    return true;
}

void timer_after_fork(bool allows_one) {
    enum { AMPLE = 128 };
    most_timers = allows_one && most_timers >= timer_count + AMPLE;
    timer_count = 0;
}
