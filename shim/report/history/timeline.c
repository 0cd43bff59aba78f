#include "shim/report/history/timeline.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/process/self.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/report/history/history.h"
#include "shim/report/kinds/kinds.h"
#include "shim/report/memory/usage.h"

#define INTERVAL SECOND
#define RECENT (100 * MILLISECOND)

// With very large tables, points are further apart, so that they take this part of a processor.
enum { COST_FACTOR = 1000 };
#define LONGEST_INTERVAL (5 * SECOND)

static SERVER_STATE struct task *task;
static SERVER_STATE struct sampler_recording *recording;
static SERVER_STATE int64_t period;

static int64_t last_time(void) {
    const struct history *history = history_get();
    return history->count ? history->points[history->count - 1].time : 0;
}

static void add_point(void) {
    mappings_catch_up();
    sampling_catch_up(recording);
    history_add((struct history_point){
        .time = clock_now(),
        .cpu_time = sampling_host_time(),
        .resident = usage_resident(),
        .heap = heap_live_bytes(),
        .threads = threads_report_count(),
        .cpu_period = recording ? period : 0,
    });
}

// The point at the start is made only now, so that a short program pays nothing for it.
void timeline_catch_up(void) {
    if (!task)
        return;
    if (history_get()->count == 0)
        history_add((struct history_point){.time = self.started, .threads = 1});
    if (history_get()->count == 1 || clock_now() - last_time() >= RECENT)
        add_point();
}

static void follow_rate(void) {
    int64_t hz = settings.history_hz, wanted = hz ? SECOND / hz : 0;
    if (wanted == period && (recording || !wanted))
        return;
    if (clock_now() - self.started >= RECENT)
        timeline_catch_up();
    sampling_end(recording);
    period = wanted;
    recording = wanted ? sampling_begin(&history_cpu_counters, wanted, SAMPLING_NOW) : NULL;
}

static void run(void *unused) {
    (void)unused;
    for (int64_t due = clock_now() + INTERVAL;;) {
        follow_rate();
        task_pause(due);
        if (clock_now() < due)
            continue;
        int64_t before = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
        timeline_catch_up();
        int64_t pause = COST_FACTOR * (clock_cpu(CLOCK_THREAD_CPUTIME_ID) - before);
        due = clock_now() + (pause < INTERVAL           ? INTERVAL
                             : pause < LONGEST_INTERVAL ? pause
                                                        : LONGEST_INTERVAL);
        if (recording)
            sampling_tend();
    }
}

void timeline_begin(void) {
    if (settings.history)
        task = task_start_small(run, NULL);
}

void timeline_apply_settings(void) {
    if (task)
        task_wake(task);
}
