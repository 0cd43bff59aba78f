// The block and mutex profiles. A forked child shows only its own waits.
#include "shim/base/settings.h"
#include "shim/process/self.h"
#include "shim/profiles/contention.h"
#include "shim/profiles/delay.h"
#include "shim/profiles/wait.h"
#include "shim/report/builder.h"
#include "shim/report/kinds.h"

#include <inttypes.h>

static bool describe(const struct tally_row *row, struct profile_sample *sample,
                     struct profile_label *labels, const void *unused) {
    (void)unused;
    sample->values[0] = tally_whole(row->values[DELAY_COUNT]);
    sample->values[1] = row->values[DELAY_NANOSECONDS];
    const char *kind = wait_names[row->label.words[0]].label;
    if (kind)
        labels[sample->label_count++] = (struct profile_label){"wait", .text = kind};
    return sample->values[0] != 0 && (!row->stack || row->origin == self.identity);
}

static void fill(struct profile *profile, const struct report_request *request,
                 const struct tally *tally) {
    struct builder builder = {.arena = request->arena, .profile = profile};
    builder_add_tally(&builder, tally, request, describe, NULL);
    builder_finish(&builder);
}

void waits_report_fill_block(struct profile *profile, const struct report_request *request) {
    if (settings.block_rate == 0)
        profile_add_comment(profile, "The block profile is off (PPROF_BLOCK_RATE is 0).");
    fill(profile, request, &wait_tally);
}

void waits_report_fill_mutex(struct profile *profile, const struct report_request *request) {
    if (settings.mutex_fraction == 0)
        profile_add_comment(profile, "The mutex profile is off (PPROF_MUTEX_FRACTION is 0).");
    if (contention_dropped())
        profile_add_comment(profile,
                            "%" PRIu64 " waits were dropped: too many locks had waiters at once.",
                            contention_dropped());
    fill(profile, request, &contention_tally);
}
