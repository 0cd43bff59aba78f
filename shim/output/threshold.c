#include "shim/output/threshold.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/log.h"
#include "shim/base/io/task.h"
#include "shim/report/memory/usage.h"

// Memory is looked at again before a host that fills pages this fast could reach the line.
#define FASTEST_GROWTH_PER_MILLISECOND ((int64_t)(2 * MIB))
#define SHORTEST_POLL (20 * MILLISECOND)
#define LONGEST_POLL SECOND
#define POLL_ABOVE_LINE (250 * MILLISECOND)

// Use must fall to this share of the line before it can cross again, so that hovering around the
// line writes one set of files.
enum { REARMING_PERCENT = 90 };

struct level {
    int64_t used, line;
};

// A cgroup is killed for what all of its processes use, and its limit may change at any time.
static struct level measure(void) {
    struct level level = {usage_resident(), settings.dump_at};
    if (level.line < 0) {
        struct usage_cgroup cgroup;
        usage_find_cgroup(&cgroup);
        int64_t limit = cgroup.limit ? cgroup.limit : usage_machine_total();
        int64_t shared = usage_of_cgroup(&cgroup);
        level.line = limit / 100 * -level.line / 100;
        level.used = shared ? shared : level.used;
    }
    return level;
}

static int64_t next_poll(struct level level) {
    int64_t milliseconds = (level.line - level.used) / FASTEST_GROWTH_PER_MILLISECOND;
    if (milliseconds > LONGEST_POLL / MILLISECOND)
        return LONGEST_POLL;
    return milliseconds * MILLISECOND > SHORTEST_POLL ? milliseconds * MILLISECOND : SHORTEST_POLL;
}

void threshold_watch(bool is_forked, void (*on_crossing)(void)) {
    struct level level = measure();
    if (level.used == 0 || level.line == 0) {
        log_error("PPROF_DUMP_AT needs /proc, to see how much memory is in use");
        return;
    }
    bool is_armed = !is_forked || level.used < level.line;
    do {
        level = measure();
        if (is_armed && level.line > 0 && level.used >= level.line) {
            on_crossing();
            is_armed = false;
        } else if (level.used > 0 && level.used < level.line / 100 * REARMING_PERCENT) {
            is_armed = true;
        }
    } while (task_sleep(clock_now() + (is_armed ? next_poll(level) : POLL_ABOVE_LINE)));
}
