// The heap, allocs and peak profiles.
#include "shim/profiles/memory/heap.h"

#include "shim/base/clock.h"
#include "shim/base/config/moment.h"
#include "shim/base/config/settings.h"
#include "shim/process/self.h"
#include "shim/profiles/memory/heap_count.h"
#include "shim/report/kinds/kinds.h"
#include "shim/report/report.h"
#include "shim/report/thinning.h"
#include "shim/support/poisson.h"

#include <inttypes.h>

size_t heap_report_label(struct counters_label label, struct profile_label *labels, char *text) {
    static const char *const ages[] = {
        [RUNTIME_YOUNG] = "young", [RUNTIME_OLD] = "old", [RUNTIME_SURVIVOR] = "survivor"};
    size_t count = heap_size_of(label) != 0;
    labels[0] = (struct profile_label){"bytes", NULL, (int64_t)heap_size_of(label), "bytes"};
    if (heap_age_of(label))
        labels[count++] = (struct profile_label){"js_heap", .text = ages[heap_age_of(label)]};
    return count + thinning_label(label, labels + count, text);
}

// The age comes first, so that a group's profile quotes the process that has sampled longest.
void heap_report_explain_objects(struct profile *profile) {
    int64_t since = runtime_objects.sampled_since, age = clock_now() - since;
    if (!runtime_objects.can_be_sampled || settings.heap_rate == 0)
        return;
    if (!since)
        return profile_add_comment(profile, "JavaScript objects were not being sampled.");
    profile_add_comment(
        profile,
        "JavaScript objects have been sampled for %" PRId64 " s, since %s. Earlier ones have "
        "no stacks in heap and peak, and are not in allocs. Garbage counts as in use until V8 "
        "collects it: js_heap=survivor marks what outlived a full collection.",
        age / SECOND, moment_format(clock_calendar() - age).text);
}

void heap_report_annotate(struct profile *profile) {
    runtime_start_sampling_objects();
    profile->period = settings.heap_rate;
    if (settings.heap_rate == 0)
        profile_add_comment(profile, "Heap sampling is off (PPROF_HEAP_RATE is 0).");
}

void heap_report_add_count(struct profile *profile) {
    int column = profile_find_column(profile, "alloc_space");
    if (column < 0)
        return;
    struct heap_count count = heap_count_read();
    int64_t sampled = profile_total(profile, (size_t)column);
    profile_add_comment(profile, PROFILE_COUNTED_BYTES, count.bytes, count.error, sampled);
}

static int64_t total_at_peak(void) {
    int64_t total = 0;
    for (uint32_t id = 0; (id = counters_next(&heap_counters, id));)
        total += heap_counters.peak_of(counters_get(&heap_counters, id));
    return total;
}

// The size comes first, so that a group's profile quotes the process with the highest peak.
void heap_report_annotate_peak(struct profile *profile) {
    int64_t time = heap_peak_time();
    if (time) {
        profile_add_comment(profile, "The peak of %.1f MiB was at %s, %" PRId64 " s ago.",
                            (double)total_at_peak() / MIB, moment_format(time).text,
                            (profile->time_nanos - time) / SECOND);
        profile->time_nanos = time;
    }
    heap_report_annotate(profile);
}

// A sample that was there at both ends cancels out. The noise comes from those that came or went,
// which in each row are no more than it allocated meanwhile, nor than it holds.
void heap_report_annotate_delta(struct profile *profile, const struct snapshot *delta) {
    enum { ALLOCATED_BYTES = 1, LIVE_BYTES = 3 };
    double variance = 0;
    for (const struct snapshot_row *row = delta->rows; row < delta->rows + delta->count; row++) {
        int64_t now[SNAPSHOT_VALUES], allocated = row->values[ALLOCATED_BYTES];
        const struct counters_row *source = snapshot_source(delta, row);
        heap_read(source, now);
        int64_t came = allocated < now[LIVE_BYTES] ? allocated : now[LIVE_BYTES];
        int64_t went = came - row->values[LIVE_BYTES];
        variance += ((double)came + (double)(went < 0 ? -went : went)) * heap_sample_bytes(source);
    }
    double rate = (double)settings.heap_rate, margin = 2 * poisson_square_root(variance);
    if (rate > 1 && variance > 0)
        profile_add_comment(
            profile,
            "The margin of this change in use is %.1f MiB either way: a smaller row "
            "may be sampling noise. To find what keeps growing, ask for leaks.",
            (margin > rate ? margin : rate) / MIB);
}
