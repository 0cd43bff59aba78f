#include "shim/server/group/short_lives.h"

#include "shim/base/clock.h"
#include "shim/process/frame.h"
#include "shim/profiles/cpu/short_threads.h"
#include "shim/support/sort.h"

#include <inttypes.h>

enum { CPU_TIME = 1 };

struct row {
    struct profile_sample *sample;
    const char *process; // the profile's own copy, so equal names have one address
    bool is_unsampled;
};

static int by_process_then_sampled(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct row *first = left, *second = right;
    int order = SORT_ORDER((uintptr_t)first->process, (uintptr_t)second->process);
    return order ? order : SORT_ORDER(first->is_unsampled, second->is_unsampled);
}

// Microseconds of CPU time, for a process in `pids`; otherwise NULL.
static uint32_t *total_of(const struct table *pids, const struct profile_sample *sample) {
    const struct profile_label *pid = profile_find_label(sample, "pid");
    return pid && sample->depth ? table_find(pids, (uint64_t)pid->number) : NULL;
}

static size_t list_rows(struct profile *profile, const struct table *pids, struct row *rows) {
    struct profile_sample *end = profile->samples + profile->sample_count;
    uint32_t *total, youth = (SHORT_THREADS_YOUTH + profile->period) / MICROSECOND;
    for (struct profile_sample *sample = profile->samples; sample < end; sample++)
        if ((total = total_of(pids, sample)) && *total <= youth)
            *total += (uint64_t)sample->values[CPU_TIME] < (uint64_t)MINUTE
                          ? (uint32_t)(sample->values[CPU_TIME] / MICROSECOND)
                          : youth + 1;
    size_t count = 0;
    for (struct profile_sample *sample = profile->samples; sample < end; sample++) {
        const struct profile_label *process = profile_find_label(sample, "process");
        if (process && (total = total_of(pids, sample)) && *total <= youth)
            rows[count++] = (struct row){sample, process->text,
                                         profile->locations[sample->locations[0] - 1].address ==
                                             FRAME_NOT_SAMPLED};
    }
    return count;
}

void short_lives_share_stacks(struct arena *arena, struct profile *profile,
                              const struct table *pids) {
    struct row *rows = ARENA_NEW(arena, struct row, profile->sample_count + 1);
    if (!rows || profile->period <= 0 || profile->period > SECOND)
        return;
    size_t count = list_rows(profile, pids, rows);
    sort(&arena->allocator, rows, count, sizeof *rows, by_process_then_sampled, NULL);
    int64_t shared = 0;
    for (size_t i = 0, first = 0, lenders = 0; i < count; i++) {
        if (rows[i].process != rows[first].process)
            first = i, lenders = 0;
        lenders += !rows[i].is_unsampled;
        if (!rows[i].is_unsampled || lenders == 0)
            continue;
        const struct profile_sample *lender = rows[first + i % lenders].sample;
        rows[i].sample->locations = lender->locations;
        rows[i].sample->depth = lender->depth;
        shared += rows[i].sample->values[CPU_TIME];
    }
    if (shared)
        profile_add_comment(profile,
                            "%" PRId64 " ms is of processes that ended before they were sampled. "
                            "It has the stacks of other short processes of the same name.",
                            shared / MILLISECOND);
}
