#include "shim/profiles/cpu/perf.h"

#include "shim/base/clock.h"
#include "shim/base/config/settings.h"
#include "shim/base/io/descriptor.h"
#include "shim/base/io/task.h"
#include "shim/base/libc.h"
#include "shim/base/local.h"
#include "shim/base/memory/pages.h"
#include "shim/process/preflight.h"
#include "shim/process/self.h"
#include "shim/process/signals/fatal_signals.h"
#include "shim/process/signals/signal.h"
#include "shim/process/signals/signal_bits.h"
#include "shim/process/signals/signal_mask.h"
#include "shim/process/threads/server_jobs.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/cpu/timer.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

// An event's allowance of signals is topped up this often, and lasts for several times as long.
#define TOP_UP_INTERVAL (10 * MILLISECOND)
#define ALLOWED_TIME (50 * MILLISECOND)
enum { ALLOWED_FAULT_SIGNALS = 512 };

#define REVIEW_INTERVAL (250 * MILLISECOND)
#define START_TIMEOUT (100 * MILLISECOND)
#define PAUSE_TIMEOUT SECOND
#define PAUSE SECOND

enum { MAX_EVENTS = 256 };

// A clock's period changes after this many signals, each time to within this share of its mean.
enum { STEADY_SIGNALS = 64, VARIATION_PERCENT = 40 };

// The first version of the kernel's struct perf_event_attr, and its constants. musl has no such
// header.
struct attributes {
    uint32_t type, size;
    uint64_t event, period, sample_type, read_format, flags, rest[2];
};
enum { SOFTWARE = 1, TASK_CLOCK = 1, PAGE_FAULTS = 2 };
enum { STARTS_DISABLED = 1, EXCLUDES_KERNEL = 1 << 5, EXCLUDES_HYPERVISOR = 1 << 6 };
#define ENABLE _IO('$', 0)
#define ALLOW_SIGNALS _IO('$', 2)
#define SET_PERIOD _IOW('$', 4, uint64_t)

struct event {
    struct descriptor file;
    struct thread *thread; // NULL if this entry is free
    unsigned generation;
    int64_t period;    // the mean
    uint32_t replaced; // received signals that have been added back to its allowance
    uint32_t varied;   // how many it had received when the period last changed
};

static SERVER_STATE struct engine {
    _Atomic int64_t period;
    size_t count, most, unserved;
    struct event events[MAX_EVENTS];
} * engines;

static SERVER_STATE _Atomic bool is_running, new_threads_wait, must_pause;
static SERVER_STATE int64_t paused_until, next_review;

// Not SERVER_STATE: a signal may still be on its way after the server has gone.
static _Atomic bool has_been_used;

static long open_file(enum perf_kind kind, int64_t period, pid_t id) {
    struct attributes attributes = {
        SOFTWARE, sizeof attributes, kind == PERF_CLOCK ? TASK_CLOCK : PAGE_FAULTS,
        (uint64_t)period, .flags = STARTS_DISABLED | EXCLUDES_KERNEL | EXCLUDES_HYPERVISOR};
    return KERNEL(perf_event_open, &attributes, id, -1, -1, 0);
}

static const char *standing_obstacle(void) {
    if (settings.perf == SETTINGS_OFF)
        return "PPROF_PERF is off";
    if (settings.perf == SETTINGS_AUTO && preflight_has_filter())
        return "a seccomp filter is in force; if it allows perf_event_open, set PPROF_PERF=on";
    if (arch_is_forbidden[SYS_perf_event_open] || arch_is_forbidden[SYS_ioctl])
        return "the seccomp filter forbids perf_event_open";
    if (descriptor_table_is_shared() || signal_ticks_interrupt)
        return "this kernel is too old, or is an emulation";
    return signal_host_uses_it() ? "the program uses our signal; set PPROF_SIGNAL to another"
                                 : NULL;
}

const char *perf_obstacle(void) {
    const char *obstacle = standing_obstacle();
    if (obstacle)
        return obstacle;
    long file = open_file(PERF_CLOCK, SECOND, 0);
    if (file < 0)
        return "the kernel refuses perf_event_open; kernel.perf_event_paranoid must be 2 or less";
    KERNEL(close, file);
    return NULL;
}

// Any other signal is pending only once, so it can't fill the queue. It gets no allowance, which
// would shrink by each signal that merged with another.
static bool signals_queue(void) {
    return signal_sampling >= LIBC_FIRST_RT;
}

static int64_t allowance(enum perf_kind kind) {
    if (!signals_queue())
        return 1;
    return kind == PERF_CLOCK ? ALLOWED_TIME / engines[kind].period + 1 : ALLOWED_FAULT_SIGNALS;
}

static void publish_period(enum perf_kind kind, const struct event *event, int64_t period) {
    if (!threads_pin(event->thread))
        return;
    if (event->thread->generation == event->generation)
        event->thread->events[kind].period = period;
    threads_unpin(event->thread);
}

static void close_event(enum perf_kind kind, struct event *event) {
    descriptor_close(&event->file);
    publish_period(kind, event, 0);
    event->thread = NULL;
    engines[kind].count--;
}

static bool open_event(enum perf_kind kind, struct thread *thread) {
    struct engine *engine = &engines[kind];
    struct event *event = engine->events;
    while (event->thread)
        event++;
    if (!descriptor_adopt(&event->file, (int)open_file(kind, engine->period, thread->id)))
        return false;
    int number = descriptor_number(&event->file);
    event->thread = thread;
    event->generation = thread->generation;
    event->period = engine->period;
    thread->events[kind].period = event->period;
    event->replaced = event->varied = thread->events[kind].received;
    engine->count++;
    // The thread's other event may have been closed, and have had this descriptor's number.
    atomic_compare_exchange_strong(&thread->events[!kind].file, &(int){number + 1}, 0);
    thread->events[kind].file = number + 1;
    if (KERNEL(fcntl, number, F_SETSIG, signal_sampling) == 0 &&
        KERNEL(fcntl, number, F_SETOWN_EX, (&(struct f_owner_ex){F_OWNER_TID, thread->id})) == 0 &&
        KERNEL(fcntl, number, F_SETFL, O_ASYNC) == 0 &&
        (signals_queue() ? KERNEL(ioctl, number, ALLOW_SIGNALS, allowance(kind))
                         : KERNEL(ioctl, number, ENABLE, 0)) == 0)
        return true;
    thread->events[kind].period = 0;
    descriptor_close(&event->file);
    event->thread = NULL;
    engine->count--;
    return false;
}

// A loop falls into step with a fixed period, and then some of its parts get too many samples.
static void vary_period(struct event *event, int number) {
    uint64_t reach = (uint64_t)event->period * VARIATION_PERCENT / 100;
    uint64_t period = (uint64_t)event->period - reach + local_below(2 * reach);
    if (KERNEL(ioctl, number, SET_PERIOD, &period) == 0)
        publish_period(PERF_CLOCK, event, (int64_t)period);
    event->varied = event->replaced;
}

static void top_up(enum perf_kind kind, struct event *event) {
    const struct thread *thread = event->thread;
    int number = descriptor_number(&event->file);
    uint32_t received = thread->events[kind].received;
    if (number < 0 || event->period != engines[kind].period ||
        engines[kind].count > engines[kind].most || thread->state != THREAD_STARTED ||
        thread->generation != event->generation)
        return close_event(kind, event);
    if (received != event->replaced && signals_queue())
        KERNEL(ioctl, number, ALLOW_SIGNALS, received - event->replaced);
    event->replaced = received;
    if (kind == PERF_CLOCK && received - event->varied >= STEADY_SIGNALS)
        vary_period(event, number);
}

// Threads that have not been seen running get only half of the events, to leave some for the busy.
static void serve_threads(enum perf_kind kind) {
    struct engine *engine = &engines[kind];
    engine->unserved = 0;
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        if (thread->events[kind].period || thread->is_kernel_worker || !threads_pin(thread))
            continue;
        bool is_busy = thread->sample.is_taken;
        bool is_served = thread->state == THREAD_STARTED && thread->spare_stack.ss_size &&
                         engine->count < (is_busy ? engine->most : (engine->most + 1) / 2) &&
                         open_event(kind, thread);
        engine->unserved += !is_served && (is_busy || kind == PERF_FAULTS);
        threads_unpin(thread);
    }
}

// Events may take an eighth of the descriptors, and all their allowances must fit the queue.
static void review_limits(void) {
    struct rlimit files = {0};
    KERNEL(prlimit64, 0, RLIMIT_NOFILE, NULL, &files);
    int64_t signals = standing_obstacle() || clock_now() < paused_until ? 0 : timer_review_limit();
    signals /= 1 + (engines[PERF_CLOCK].period && engines[PERF_FAULTS].period);
    for (enum perf_kind kind = 0; kind < PERF_KINDS; kind++) {
        size_t most = engines[kind].period && signals > 0 ? (size_t)(signals / allowance(kind)) : 0;
        most = most < files.rlim_cur / 8 ? most : files.rlim_cur / 8;
        engines[kind].most = most < MAX_EVENTS ? most : MAX_EVENTS;
    }
    next_review = clock_now() + REVIEW_INTERVAL;
}

void perf_job(void) {
    if (!engines)
        return;
    new_threads_wait = engines[PERF_FAULTS].period != 0;
    bool pauses = atomic_exchange(&must_pause, false);
    if (pauses)
        paused_until = clock_now() + PAUSE;
    if (pauses || clock_now() >= next_review)
        review_limits();
    for (enum perf_kind kind = 0; kind < PERF_KINDS; kind++) {
        for (size_t i = 0; i < MAX_EVENTS; i++)
            if (engines[kind].events[i].thread)
                top_up(kind, &engines[kind].events[i]);
        if (engines[kind].period)
            serve_threads(kind);
    }
}

static void run(void *unused) {
    (void)unused;
    for (; engines[PERF_CLOCK].period || engines[PERF_FAULTS].period;
         task_pause(clock_now() + TOP_UP_INTERVAL))
        perf_job();
    is_running = false;
}

void perf_set(enum perf_kind kind, int64_t period) {
    if (engines ? engines[kind].period == period : period == 0)
        return;
    if ((period && perf_obstacle()) ||
        (!engines && !(engines = pages_map(PERF_KINDS * sizeof *engines, PAGES_NOT_INHERITED))))
        period = 0;
    if (!engines)
        return;
    if (period && !atomic_exchange(&has_been_used, true) && signals_queue())
        fatal_signals_expect_overflow();
    if (period && !is_running)
        is_running = task_start_small(run, NULL);
    engines[kind].period = is_running ? period : 0;
    next_review = 0;
    perf_job();
}

size_t perf_unserved(enum perf_kind kind) {
    return engines ? engines[kind].unserved : 0;
}

enum perf_kind perf_take_signal(struct thread *thread, const siginfo_t *information) {
    if (!thread || (information->si_code != POLL_IN && information->si_code != POLL_HUP))
        return PERF_NONE;
    for (enum perf_kind kind = 0; kind < PERF_KINDS; kind++) {
        if (thread->events[kind].file == information->si_fd + 1) {
            thread->events[kind].received++;
            return kind;
        }
    }
    return PERF_NONE;
}

bool perf_may_have_sent(const siginfo_t *information) {
    return has_been_used && !signal_host_uses_it() &&
           (information->si_code == POLL_IN || information->si_code == POLL_HUP);
}

bool perf_discards(const siginfo_t *information) {
    return perf_take_signal(local.thread, information) != PERF_NONE ||
           perf_may_have_sent(information) || signal_owner(information);
}

void perf_discard_pending(void) {
    uint64_t ours = bit_of(signal_sampling);
    siginfo_t taken = {0};
    while (KERNEL(rt_sigtimedwait, &ours, &taken, &(struct timespec){0}, sizeof ours) > 0)
        if (!perf_discards(&taken))
            return signal_send_again(signal_sampling, &taken);
}

static void pause_events(void) {
    must_pause = true;
    if (is_running)
        server_jobs_ask(SERVER_JOB_PERF, clock_now() + PAUSE_TIMEOUT);
    perf_discard_pending();
}

void perf_before_exec(void) {
    if (!has_been_used || !self_is_active())
        return;
    if (is_running && self_is_ours())
        pause_events();
    else
        perf_discard_pending();
}

void perf_make_way(struct thread *thread) {
    if (!thread || !(thread->events[PERF_CLOCK].file || thread->events[PERF_FAULTS].file) ||
        !self_is_active())
        return;
    pause_events();
    thread->events[PERF_CLOCK].file = thread->events[PERF_FAULTS].file = 0;
}

// After one thread has waited in vain, no other waits until perf_job has run again.
void perf_thread_started(void) {
    if (new_threads_wait && !server_jobs_ask(SERVER_JOB_PERF, clock_now() + START_TIMEOUT))
        new_threads_wait = false;
}
