// The stalls profile. A forked child shows only its own stalls.
#include "shim/base/config/settings.h"
#include "shim/profiles/cpu/sampler.h"
#include "shim/profiles/cpu/unasked.h"
#include "shim/profiles/stalls/loops.h"
#include "shim/profiles/stalls/turn.h"
#include "shim/profiles/stalls/watchdog.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/kinds/kinds.h"

void stalls_report_read(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    if (counters_is_own(row))
        snapshot_read_plainly(row, values);
}

// NOLINTNEXTLINE(readability-non-const-parameter): a kinds_label
size_t stalls_report_label(struct counters_label label, struct profile_label *labels, char *text) {
    (void)text;
    uint64_t state = label.words[0];
    labels[0] = (struct profile_label){
        "state", .text = state == TURN_RUNNABLE ? "runnable" : wait_names[state].state};
    return 1;
}

void stalls_report_annotate(struct profile *profile) {
    struct watchdog_tally tally = watchdog_tally();
    const char *obstacle = sampler_period ? NULL : unasked_obstacle();
    if (settings.stall == 0)
        profile_add_comment(profile, "Stalls are not recorded (PPROF_STALL is 0).");
    else if (loops_is_postgres())
        profile_add_comment(profile, "PostgreSQL has no event loop to stall: each client has its "
                                     "own process. See wall for slow queries.");
    else if (!loops_have_been_seen)
        profile_add_comment(
            profile,
            "No event loop has been found in process %d: none of its threads has lived in libc's "
            "epoll_wait, poll or select. Loops on io_uring are not seen.",
            self.id);
    else if (obstacle)
        profile_add_comment(profile,
                            "A loop that stalls while it computes is shown as %s, since %s.",
                            frame_made_up_name(FRAME_NOT_SAMPLED), obstacle);
    if (tally.excused)
        profile_add_comment(profile,
                            "Left out since the start: %.2f s in long turns (%zu) during which the "
                            "process was stopped, or waited for a processor.",
                            (double)tally.excused_time / SECOND, tally.excused);
}

// On the index, the name beside this number opens the list.
int64_t stalls_report_count(void) {
    size_t count;
    stall_log_get(&count);
    return (int64_t)count;
}
