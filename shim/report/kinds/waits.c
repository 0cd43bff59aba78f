// The block and mutex profiles. A forked child shows only its own waits.
#include "shim/base/config/settings.h"
#include "shim/profiles/waits/contention.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/kinds/kinds.h"
#include "shim/report/thinning.h"
#include "shim/report/waits/asleep.h"
#include "shim/report/waits/lock_names.h"
#include "shim/report/waits/ongoing.h"

// Delay that the mutex profile lacks is worth a word from this size, and this part of what it has.
#define NOTABLE_DELAY (10 * MILLISECOND)
enum { NOTABLE_PART = 20 };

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

// Of the latest catch-up.
static SERVER_STATE size_t idle_threads;

// A pool's time is taken off until the profile has it too.
int64_t waits_report_catch_up_block(struct arena *arena) {
    (void)arena;
    struct ongoing_pools pools = ongoing_count_waiters();
    idle_threads = pools.threads;
    return asleep_time() - pools.time;
}

void waits_report_reconcile_block(struct profile *profile, const struct snapshot *rows,
                                  int64_t asleep) {
    (void)rows;
    if (settings.block_rate == 0)
        return;
    asleep_note(profile, asleep);
    if (idle_threads)
        profile_add_comment(profile,
                            "Left out until they wake: %zu threads that wait alike, as those of an "
                            "idle pool do. If they are stuck instead, wall shows where.",
                            idle_threads);
}

int64_t waits_report_catch_up_mutex(struct arena *arena) {
    ongoing_charge_holders();
    return lock_names_delay_without_holder(arena);
}

void waits_report_reconcile_mutex(struct profile *profile, const struct snapshot *rows,
                                  int64_t without_holder) {
    if (settings.mutex_fraction && without_holder >= NOTABLE_DELAY &&
        without_holder >= snapshot_total(rows, COUNTERS_AMOUNT) / NOTABLE_PART)
        profile_add_comment(profile,
                            "Left out: %.2f s of waits for a library's locks, whose holders can't "
                            "be seen. block shows who waited.",
                            (double)without_holder / SECOND);
}

void waits_report_annotate_block(struct profile *profile) {
    if (settings.block_rate == 0)
        profile_add_comment(profile, "The block profile is off (PPROF_BLOCK_RATE is 0).");
    if (storm_has_happened())
        profile_add_comment(
            profile, "# A thread has waited so often that the kernel's tick sampled its waits.");
}

void waits_report_annotate_mutex(struct profile *profile) {
    if (settings.mutex_fraction == 0)
        profile_add_comment(profile, "The mutex profile is off (PPROF_MUTEX_FRACTION is 0).");
}
