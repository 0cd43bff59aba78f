#include "shim/report/history/timeline.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/process/self.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/cpu/unasked.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/profiles/threads/wall.h"
#include "shim/report/history/history.h"
#include "shim/report/kinds/kinds.h"
#include "shim/report/memory/usage.h"
#include "shim/report/throttling.h"
#include "shim/report/waits/ongoing.h"
#include "shim/support/extremes.h"

#include <string.h>

#define INTERVAL SECOND
// Each interval is longer by a random time up to this, so that wall's looks don't fall into step
// with the host's own cycles.
#define JITTER (250 * MILLISECOND)
#define RECENT (100 * MILLISECOND)

// With very large tables, points are further apart, so that they take this part of a processor.
// One slow point does not count: it may be the first to meet a long wait.
enum { COST_FACTOR = 1000 };
#define LONGEST_INTERVAL (5 * SECOND)

static SERVER_STATE struct task *task;
static SERVER_STATE struct sampler_recording *recording;
static SERVER_STATE int64_t cpu_time_at_start;

// The rates since the last point.
static SERVER_STATE struct rates_in_force { int64_t cpu_period, heap_rate, off_tables; } rates;

static struct rates_in_force read_rates(void) {
    int64_t hz = unasked_review_history_hz(), heap_rate = settings.heap_rate;
    return (struct rates_in_force){hz ? SECOND / hz : 0, heap_rate,
                                   !heap_rate << HISTORY_HEAP |
                                       !settings.mutex_fraction << HISTORY_MUTEX |
                                       !settings.block_rate << HISTORY_BLOCK};
}

static int64_t last_time(void) {
    const struct history *history = history_get();
    return history->count ? history->points[history->count - 1].time : 0;
}

static void add_point(bool looks_at_threads) {
    int64_t lock_delay = ongoing_catch_up();
    mappings_catch_up();
    sampling_catch_up(recording);
    if (looks_at_threads)
        wall_look_unasked(&history_wall_counters);
    int64_t resident = usage_resident();
    history_add((struct history_point){
        .time = clock_now(),
        .cpu_time = sampling_host_time(),
        .resident = resident ? resident : -1,
        .heap_peak = heap_peak_bytes(),
        .survived = runtime_objects.survived,
        .threads = threads_report_count(),
        .heap_rate = rates.heap_rate,
        .cpu_period = (uint32_t)rates.cpu_period,
        .off_tables = (uint8_t)(rates.off_tables | !recording << HISTORY_CPU),
        .lock_delay = lock_delay,
    });
}

// The point at the start is made only now, so that a short program pays nothing for it.
static void catch_up(bool looks_at_threads) {
    if (!task)
        return;
    if (history_get()->count == 0)
        history_add((struct history_point){.time = self.started,
                                           .cpu_time = cpu_time_at_start,
                                           .threads = 1,
                                           .heap_rate = rates.heap_rate,
                                           .off_tables = (uint8_t)rates.off_tables});
    if (history_get()->count == 1 || clock_now() - last_time() >= RECENT)
        add_point(looks_at_threads);
}

void timeline_catch_up(void) {
    catch_up(true);
}

void timeline_catch_up_at_exit(void) {
    catch_up(false);
}

// A change of rate ends an interval.
static void follow_rates(void) {
    struct rates_in_force wanted = read_rates();
    bool restarts = wanted.cpu_period != rates.cpu_period || (wanted.cpu_period && !recording);
    if ((restarts || memcmp(&wanted, &rates, sizeof rates) != 0) &&
        clock_now() - self.started >= RECENT)
        timeline_catch_up();
    rates = wanted;
    if (!restarts)
        return;
    sampling_end(recording);
    recording = rates.cpu_period
                    ? sampling_begin(&history_cpu_counters, rates.cpu_period, SAMPLING_NOW)
                    : NULL;
}

static void run(void *unused) {
    (void)unused;
    unasked_await_start();
    for (int64_t due = clock_now() + INTERVAL, last_cost = 0;;) {
        follow_rates();
        task_pause(due);
        if (clock_now() < due)
            continue;
        int64_t before = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
        timeline_catch_up();
        int64_t cost = clock_cpu(CLOCK_THREAD_CPUTIME_ID) - before;
        int64_t pause = COST_FACTOR * smaller(cost, last_cost);
        last_cost = cost;
        due = clock_now() + (pause < INTERVAL           ? INTERVAL
                             : pause < LONGEST_INTERVAL ? pause
                                                        : LONGEST_INTERVAL);
        due += (int64_t)local_below(JITTER);
        throttling_follow();
        if (recording)
            sampling_tend();
    }
}

void timeline_begin(void) {
    if (!settings.history)
        return;
    // The CPU clock runs on through an exec.
    int64_t earlier = sampling_host_time() - (clock_now() - self.started);
    cpu_time_at_start = earlier > 0 ? earlier : 0;
    rates = read_rates();
    task = task_start_small(run, NULL);
}

void timeline_apply_settings(void) {
    if (task)
        task_wake(task);
}
