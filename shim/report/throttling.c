#include "shim/report/throttling.h"

#include "shim/base/clock.h"
#include "shim/base/config/moment.h"
#include "shim/report/memory/usage.h"

#define INTERVAL (30 * SECOND)

// A period is usually 100 ms, and counts only if a thread ran in it.
enum { LEAST_PERCENT = 25, LEAST_PERIODS = 10 };

// The last two. Zeros stand for the making of the cgroup.
static SERVER_STATE struct reading {
    int64_t time;
    struct usage_throttling totals;
} older, newer;

void throttling_follow(void) {
    if (newer.time && clock_now() - newer.time < INTERVAL)
        return;
    older = newer;
    newer = (struct reading){clock_now(), usage_throttling()};
}

const char *throttling_describe(struct arena *arena) {
    throttling_follow();
    struct usage_throttling now = usage_throttling();
    int64_t periods = now.periods - older.totals.periods;
    int64_t throttled = now.throttled - older.totals.throttled;
    if (throttled < LEAST_PERIODS || throttled > periods ||
        100 * throttled < LEAST_PERCENT * periods)
        return NULL;
    const char *when = older.time ? arena_format(arena, "in the last %s",
                                                 moment_format_span(clock_now() - older.time).text)
                                  : "so far";
    return arena_format(arena,
                        "CPU is throttled: %s, its cgroup has reached its limit of %.3g cores in "
                        "%.0f%% of the scheduler's periods.",
                        when, now.cores, 100 * (double)throttled / (double)periods);
}
