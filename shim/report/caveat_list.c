#include "shim/report/caveat_list.h"

#include "shim/base/memory/budget.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/profiles/threads/all_threads.h"
#include "shim/profiles/waits/contention.h"
#include "shim/report/memory/usage.h"
#include "shim/support/buffer.h"

#include <inttypes.h>

// Looking at every thread takes time, so it is done only once one has waited this long for another.
#define SUSPICIOUS_WAIT (200 * MILLISECOND)

enum { MAX_NAMED_THREADS = 8, NEAR_PERCENT = 85 };

static bool has_long_wait(void) {
    bool is_found = false;
    for (struct thread *thread = threads_first(); thread && !is_found; thread = thread->next) {
        if (!threads_pin(thread))
            continue;
        struct thread_wait note;
        is_found = wait_is_for_lock(thread->wait.kind) && wait_read_note(thread, &note) &&
                   !note.is_timed && clock_now() - note.since > SUSPICIOUS_WAIT;
        threads_unpin(thread);
    }
    return is_found;
}

static const char *describe_deadlock(struct arena *arena) {
    struct all_threads all = has_long_wait() ? all_threads_take(arena) : (struct all_threads){0};
    struct buffer names = {.allocator = &arena->allocator};
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (all.entries[i].is_deadlocked && count++ < MAX_NAMED_THREADS)
            buffer_format(&names, "%s%d (%s)", names.size ? ", " : "", (int)all.entries[i].id,
                          all.entries[i].snapshot.name);
    return count ? arena_format(arena, "A deadlock has stopped %s %s%s.",
                                count > 1 ? "threads" : "thread", buffer_text(&names),
                                count > MAX_NAMED_THREADS ? " and others" : "")
                 : "";
}

static const char *describe_memory(struct arena *arena) {
    struct usage_cgroup cgroup;
    usage_find_cgroup(&cgroup);
    int64_t shared = usage_of_cgroup(&cgroup);
    struct budget_level mapped = budget_nearest_limit();
    const struct {
        int64_t used, limit;
        const char *name;
    } levels[] = {
        {shared ? shared : usage_resident(), cgroup.limit, "its cgroup's limit"},
        {usage_resident(), usage_machine_total(), "the machine's memory"},
        {(int64_t)mapped.used, (int64_t)mapped.limit, "its limit (ulimit -v or -d)"},
    };
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (levels[i].limit > 0 && levels[i].used >= levels[i].limit / 100 * NEAR_PERCENT)
            return arena_format(arena, "Memory is at %.0f%% of %s: %.0f of %.0f MiB.",
                                100 * (double)levels[i].used / (double)levels[i].limit,
                                levels[i].name, (double)levels[i].used / MIB,
                                (double)levels[i].limit / MIB);
    return "";
}

static const char *describe_losses(struct arena *arena) {
    const struct {
        uint64_t count;
        const char *name;
    } losses[] = {
        {heap_unfollowed(), "heap samples could not be followed"},
        {counters_get(&heap_counters, COUNTERS_OVERFLOW)->values[COUNTERS_COUNT] / COUNTERS_ONE,
         "allocations found no room for their stacks"},
        {contention_dropped(), "waits for locks were dropped"},
        {mappings_losses.calls, "changes to mappings were missed"},
        {sampling_untimed(), "threads had no timer in the last CPU profile"},
    };
    struct buffer list = {.allocator = &arena->allocator};
    for (size_t i = 0; i < COUNT_OF(losses); i++)
        if (losses[i].count)
            buffer_format(&list, "%s%" PRIu64 " %s", list.size ? "; " : "", losses[i].count,
                          losses[i].name);
    return list.size ? arena_format(arena, "Samples are being lost: %s.", buffer_text(&list)) : "";
}

const char *findings_describe(struct arena *arena, enum finding finding) {
    static const char *(*const describers[FINDINGS])(struct arena *) = {
        [FINDING_DEADLOCK] = describe_deadlock,
        [FINDING_MEMORY] = describe_memory,
        [FINDING_LOSSES] = describe_losses,
    };
    return describers[finding](arena);
}
