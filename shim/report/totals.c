#include "shim/report/totals.h"

#include "shim/base/config/moment.h"
#include "shim/base/config/settings.h"
#include "shim/base/memory/quota.h"
#include "shim/process/threads/server_thread.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/report/history/history.h"
#include "shim/report/memory/usage.h"
#include "shim/support/extremes.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

// Less is what any program may have in its stacks, globals and caches.
#define LEAST_MEMORY (32 * (int64_t)MIB)
// A heap of this many periods has samples for half of it, 99 times in 100.
enum { LEAST_HEAP_PERIODS = 16 };
// What an allocator adds to a block, in a header and by rounding.
enum { BLOCK_OVERHEAD = 16 };

struct totals_time totals_read_time(void) {
    struct rusage usage = {0};
    KERNEL(getrusage, RUSAGE_CHILDREN, &usage);
    int64_t children = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND +
                       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * MICROSECOND;
    return (struct totals_time){sampling_host_time(), server_thread_cpu_time(), children};
}

void totals_admit_time(struct profile *profile, int64_t shown, int64_t own, int64_t children) {
    int64_t missing = profile_sum(own, larger(children, 0));
    if (!totals_are_apart(missing, profile_sum(shown, missing), TOTALS_NOTABLE_TIME))
        return;
    if (children < MILLISECOND)
        profile_add_comment(profile,
                            "Left out: %" PRId64
                            " ms of CPU time in pprofshim's own thread, which answers requests.",
                            own / MILLISECOND);
    else
        profile_add_comment(profile,
                            "Left out: %" PRId64 " ms of CPU time in child processes that were too "
                            "brief to sample or ran without pprofshim, and %" PRId64
                            " ms in pprofshim's own thread.",
                            children / MILLISECOND, own / MILLISECOND);
}

// At most. Threads' spare stacks are left out, since they are large and hardly touched.
static int64_t own_memory(void) {
    int64_t size = (int64_t)quota_held();
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        size -= thread->state == THREAD_STARTED ? (int64_t)thread->spare_stack.ss_size : 0;
    return size;
}

// With what the allocator adds. A collected heap is among the mappings, so it may be left out.
static int64_t heap_size(snapshot_reader *read, size_t objects_column, bool has_collected) {
    int64_t size = 0;
    for (uint32_t id = 0; (id = counters_next(&heap_counters, id));) {
        int64_t values[SNAPSHOT_VALUES] = {0};
        const struct counters_row *row = counters_get(&heap_counters, id);
        read(row, values);
        if (!heap_age_of(row->label))
            size += values[objects_column] * BLOCK_OVERHEAD + values[objects_column + 1];
        else if (has_collected)
            size += values[objects_column + 1];
    }
    return size;
}

void totals_admit_memory(struct profile *profile, enum totals_memory shown) {
    enum { PEAK_OBJECTS = 0, LIVE_OBJECTS = 2 };
    if (shown == TOTALS_NO_MEMORY || settings.heap_rate == 0)
        return;
    int64_t anonymous = usage_anonymous(), hosts = anonymous - own_memory();
    int64_t least =
        larger(LEAST_MEMORY, LEAST_HEAP_PERIODS * larger(profile->period, settings.heap_rate));
    if (hosts < least || heap_live_bytes() >= hosts / 2)
        return;
    bool has_collected = shown != TOTALS_HEAP_AND_MAPPINGS;
    int64_t live = heap_size(heap_read, LIVE_OBJECTS, has_collected),
            mapped = mappings_total(MAPPINGS_BYTES, MAPPINGS_OF_HOST);
    int64_t peak = larger(live, heap_size(heap_read_peak, PEAK_OBJECTS, has_collected));
    int64_t heap = shown == TOTALS_LIVE_HEAP ? live : peak;
    int64_t seen = heap + (shown == TOTALS_HEAP_AND_MAPPINGS ? mapped : 0);
    if (hosts - seen < larger(least, seen))
        return;
    // Mappings may be untouched, while a heap that was once there has most likely been used.
    const char *advice =
        peak - heap > (hosts - seen) / 2
            ? "The heap was larger once, and the allocator may have kept that: see peak and memory."
        : shown != TOTALS_HEAP_AND_MAPPINGS && mapped > (hosts - seen) / 2
            ? "A runtime or a built-in allocator may have a heap of its own: see mmap and memory."
            : "See memory for what it is.";
    profile_add_comment(
        profile,
        "%" PRId64 " MiB of the %" PRId64 " MiB of anonymous memory now resident is %s. %s",
        (anonymous - seen) / (int64_t)MIB, anonymous / (int64_t)MIB,
        shown == TOTALS_HEAP_AND_MAPPINGS ? "in neither heap nor mmap" : "outside the sampled heap",
        advice);
}

// How much more resident memory rose than the heap and the mappings did, between two times.
static int64_t unexplained_rise(const struct history *history, int64_t from, int64_t to) {
    struct history_span span = history_find(history->points, history->count, from, to);
    const struct history_point *first = &history->points[span.first];
    const struct history_point *last = &history->points[span.last];
    int64_t recorded = last->heap + last->mapped - first->heap - first->mapped;
    return first->resident > 0 ? last->resident - first->resident - larger(recorded, 0) : 0;
}

bool totals_admit_resident_growth(struct profile *profile) {
    const struct history *history = history_get();
    if (history->count < 2 || settings.heap_rate == 0)
        return false;
    int64_t end = history->points[history->count - 1].time;
    for (int64_t third = (end - history->points[1].time) / 3; third >= 3 * SECOND; third /= 2) {
        int64_t rise = unexplained_rise(history, end - 3 * third, end), least = rise;
        for (int64_t from = end - 3 * third; from < end; from += third)
            least = smaller(least, unexplained_rise(history, from, from + third));
        if (rise >= LEAST_MEMORY && least >= rise / 8) {
            profile_add_comment(
                profile,
                "Resident memory has grown by %" PRId64 " MiB more than heap and "
                "mmap in %s. A runtime may be filling a heap that it mapped earlier: see memory.",
                rise / (int64_t)MIB, moment_format_span(3 * third).text);
            return true;
        }
    }
    return false;
}
