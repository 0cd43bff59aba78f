// The block and mutex profiles. A forked child shows only its own waits.
#include "shim/base/config/settings.h"
#include "shim/profiles/waits/contention.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/kinds/kinds.h"
#include "shim/report/thinning.h"

void waits_report_read(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    if (!counters_is_own(row))
        return;
    values[COUNTERS_COUNT] = counters_whole(row->values[COUNTERS_COUNT]);
    values[COUNTERS_AMOUNT] = row->values[COUNTERS_AMOUNT];
}

size_t waits_report_label(struct counters_label label, struct profile_label *labels, char *text) {
    labels[0] = (struct profile_label){"wait", .text = wait_names[label.words[0]].label};
    size_t count = labels[0].text != NULL;
    return count + thinning_label(label, labels + count, text);
}

void waits_report_annotate_block(struct profile *profile) {
    if (settings.block_rate == 0)
        profile_add_comment(profile, "The block profile is off (PPROF_BLOCK_RATE is 0).");
    if (storm_has_happened())
        profile_add_comment(
            profile, "A thread has waited so often that the kernel's tick sampled its waits.");
}

void waits_report_annotate_mutex(struct profile *profile) {
    if (settings.mutex_fraction == 0)
        profile_add_comment(profile, "The mutex profile is off (PPROF_MUTEX_FRACTION is 0).");
}
