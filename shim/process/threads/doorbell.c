#include "shim/process/threads/doorbell.h"

#include "shim/base/io/task.h"
#include "shim/process/signals/signal.h"
#include "shim/process/threads/server_jobs.h"
#include "shim/process/threads/thread.h"
#include "shim/support/extremes.h"

#include <sys/resource.h>
#include <sys/signalfd.h>

// Signals that come this close together, on average, are a storm. It is taken to last STORM_TIME,
// and then one SHORT_SLEEP on the signalfd tells whether it has ended.
#define STORM_INTERVAL (2 * MILLISECOND)
#define STORM_TIME (4 * SECOND)
#define SHORT_SLEEP (10 * MILLISECOND)

// Another process's host thread may be waiting for our answer. So after a socket's event we sleep
// on the sockets for this long, storm or not.
#define TALK_TIME SECOND

static SERVER_STATE struct descriptor doorbell;
static SERVER_STATE int64_t storm_end, talk_end;

// Takes every ring, and waits until `deadline` for the first. An alarm matters only if its loop
// has not gone to sleep.
static void take_rings(int64_t deadline) {
    uint64_t bell = bit_of(DOORBELL_SIGNAL);
    struct timespec timeout = clock_timespec(larger(deadline - clock_now(), 0));
    siginfo_t ring = {0};
    while (KERNEL(rt_sigtimedwait, &bell, &ring, &timeout, sizeof bell) > 0) {
        timeout = (struct timespec){0};
        const struct thread *alarmed = signal_owner(&ring);
        if (alarmed && alarmed->loop.turn_began)
            server_jobs_post(SERVER_JOB_WATCH_LOOPS);
    }
}

static long count_wakes(void) {
    struct rusage usage = {0};
    KERNEL(getrusage, RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void sleep_on_signal(int64_t deadline) {
    task_await_events(&doorbell, 0);
    take_rings(task_any_is_ready() ? 0 : task_next_deadline(deadline));
}

static void sleep_on_sockets(int64_t began, int64_t deadline) {
    long wakes = count_wakes();
    if (task_await_events(&doorbell, deadline))
        take_rings(0);
    int64_t now = clock_now();
    if (now > talk_end && count_wakes() - wakes > 2 + (now - began) / STORM_INTERVAL)
        storm_end = now + STORM_TIME;
}

void doorbell_await_events(int64_t deadline) {
    if (descriptor_number(&doorbell) < 0) {
        uint64_t bell = bit_of(DOORBELL_SIGNAL);
        descriptor_close(&doorbell);
        descriptor_adopt(&doorbell, (int)KERNEL(signalfd4, -1, &bell, sizeof bell, SFD_CLOEXEC));
    }
    int64_t now = clock_now();
    if (now < storm_end + SHORT_SLEEP)
        deadline = smaller(deadline, now + SHORT_SLEEP);
    if (now < storm_end)
        sleep_on_signal(deadline);
    else
        sleep_on_sockets(now, deadline);
    if (task_any_has_event()) {
        talk_end = clock_now() + TALK_TIME;
        storm_end = 0;
    }
}

void doorbell_close(void) {
    descriptor_close(&doorbell);
}
