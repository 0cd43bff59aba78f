// The heap, allocs and peak profiles.
#include "shim/profiles/heap.h"

#include "shim/base/clock.h"
#include "shim/base/settings.h"
#include "shim/process/self.h"
#include "shim/report/builder.h"
#include "shim/report/kinds.h"

#include <inttypes.h>

const char heap_report_bypassed[] =
    "The program has an allocator built in, which bypasses the hooks, so the heap profile does "
    "not see its allocations. The mmap profile may show what it takes from the kernel.";

static void label_size(const struct tally_row *row, struct profile_sample *sample,
                       struct profile_label *labels) {
    if (row->label.words[0])
        labels[sample->label_count++] =
            (struct profile_label){"bytes", NULL, (int64_t)row->label.words[0], "bytes"};
}

static bool describe(const struct tally_row *row, struct profile_sample *sample,
                     struct profile_label *labels, const void *unused) {
    (void)unused;
    struct heap_figures figures = heap_figures_of(row);
    int64_t values[] = {figures.allocated.objects, figures.allocated.bytes, figures.live.objects,
                        figures.live.bytes};
    memcpy(sample->values, values, sizeof values);
    label_size(row, sample, labels);
    return figures.allocated.objects != 0;
}

static bool describe_peak(const struct tally_row *row, struct profile_sample *sample,
                          struct profile_label *labels, const void *unused) {
    (void)unused;
    struct heap_amount amount = heap_figures_of(row).at_peak;
    sample->values[0] = amount.objects;
    sample->values[1] = amount.bytes;
    label_size(row, sample, labels);
    return amount.objects != 0;
}

static void fill(struct profile *profile, const struct report_request *request,
                 builder_describe *describe_row) {
    profile->period = settings.heap_rate;
    if (settings.heap_rate == 0)
        profile_add_comment(profile, "Heap sampling is off (PPROF_HEAP_RATE is 0).");
    if (self.bypasses_allocator_hooks)
        profile_add_comment(profile, "%s", heap_report_bypassed);
    if (heap_unfollowed())
        profile_add_comment(profile,
                            "%" PRIu64 " samples were dropped from the live figures: their table "
                            "is full, or got no memory.",
                            heap_unfollowed());
    struct builder builder = {request->arena, profile, .cuts_allocator_frames = true};
    builder_add_tally(&builder, &heap_tally, request, describe_row, NULL);
    builder_finish(&builder);
}

void heap_report_fill(struct profile *profile, const struct report_request *request) {
    fill(profile, request, describe);
}

void heap_report_fill_peak(struct profile *profile, const struct report_request *request) {
    int64_t time = heap_peak_time();
    if (time) {
        char stamp[CLOCK_STAMP_SIZE];
        clock_stamp(time, stamp);
        profile_add_comment(profile,
                            "The peak was at %.4s-%.2s-%.2sT%.2s:%.2s:%.2sZ, %" PRId64 " s ago.",
                            stamp, stamp + 4, stamp + 6, stamp + 9, stamp + 11, stamp + 13,
                            (profile->time_nanos - time) / SECOND);
        profile->time_nanos = time;
    }
    fill(profile, request, describe_peak);
}
