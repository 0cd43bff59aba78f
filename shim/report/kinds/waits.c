// The block and mutex profiles. A forked child shows only its own waits.
#include "shim/base/config/settings.h"
#include "shim/profiles/waits/contention.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/caveat_list.h"
#include "shim/report/kinds/kinds.h"

#include <inttypes.h>

void waits_report_read(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    if (!counters_is_own(row))
        return;
    values[COUNTERS_COUNT] = counters_whole(row->values[COUNTERS_COUNT]);
    values[COUNTERS_AMOUNT] = row->values[COUNTERS_AMOUNT];
}

// NOLINTNEXTLINE(readability-non-const-parameter): a kinds_label
size_t waits_report_label(struct counters_label label, struct profile_label *labels, char *text) {
    (void)text;
    labels[0] = (struct profile_label){"wait", .text = wait_names[label.words[0]].label};
    return labels[0].text != NULL;
}

// A wait is recorded when it ends, so these profiles would show nothing of the worst one.
static void mention_deadlock(struct profile *profile) {
    struct arena arena;
    arena_start(&arena);
    const char *deadlock = findings_describe(&arena, FINDING_DEADLOCK);
    if (*deadlock)
        profile_add_comment(
            profile, "%s Waits that have not ended are not here: see goroutine?debug=2.", deadlock);
    arena_release(&arena);
}

static void mention_hot_lock(struct profile *profile) {
    if (contention_has_been_hot())
        profile_add_comment(
            profile, "A lock has been hot, so the kernel's tick sampled its waits. Its delay "
                     "may be low: a thread that loses a race for a lock that looked free is "
                     "not seen.");
}

void waits_report_annotate_block(struct profile *profile) {
    mention_deadlock(profile);
    mention_hot_lock(profile);
    if (settings.block_rate == 0)
        profile_add_comment(profile, "The block profile is off (PPROF_BLOCK_RATE is 0).");
}

void waits_report_annotate_mutex(struct profile *profile) {
    mention_deadlock(profile);
    mention_hot_lock(profile);
    if (settings.mutex_fraction == 0)
        profile_add_comment(profile, "The mutex profile is off (PPROF_MUTEX_FRACTION is 0).");
    if (contention_dropped())
        profile_add_comment(profile,
                            "%" PRIu64 " waits were dropped: too many locks had waiters at once.",
                            contention_dropped());
}
