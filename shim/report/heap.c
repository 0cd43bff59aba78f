// The heap, allocs and peak profiles.
#include "shim/profiles/heap.h"

#include "shim/base/clock.h"
#include "shim/base/settings.h"
#include "shim/process/self.h"
#include "shim/report/kinds.h"

#include <inttypes.h>

const char heap_report_bypassed[] =
    "The program has an allocator built in, which bypasses the hooks, so the heap profile does "
    "not see its allocations. The mmap profile may show what it takes from the kernel.";

// NOLINTNEXTLINE(readability-non-const-parameter): a kinds_label
size_t heap_report_label(struct counters_label label, struct profile_label *labels, char *text) {
    (void)text;
    labels[0] = (struct profile_label){"bytes", NULL, (int64_t)label.words[0], "bytes"};
    return label.words[0] != 0;
}

void heap_report_annotate(struct profile *profile) {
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
}

void heap_report_annotate_peak(struct profile *profile) {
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
    heap_report_annotate(profile);
}
