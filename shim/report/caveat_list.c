#include "shim/report/caveat_list.h"

#include "shim/base/io/file.h"
#include "shim/base/memory/quota.h"
#include "shim/process/preflight.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/cpu/unasked.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/profiles/threads/all_threads.h"
#include "shim/profiles/waits/contention.h"
#include "shim/report/memory/unseen_allocators.h"
#include "shim/report/memory/usage.h"
#include "shim/report/throttling.h"
#include "shim/runtimes/runtimes.h"
#include "shim/support/buffer.h"

#include <inttypes.h>
#include <unistd.h>

// Looking at every thread takes time, so it is done only once one has waited this long for another.
#define SUSPICIOUS_WAIT (200 * MILLISECOND)

enum { MAX_NAMED_THREADS = 8, NEAR_PERCENT = 85 };

void caveat_list_add(struct caveat_list *list, enum caveat_remedy remedy, const char *text) {
    if (text && allocator_reserve(&list->arena->allocator, &list->items, &list->capacity,
                                  list->count + 1, sizeof *list->items))
        list->items[list->count++] = (struct caveat){text, remedy};
}

static void add_loss(struct caveat_list *list, uint64_t count, const char *what) {
    if (count)
        caveat_list_add(list, REMEDY_LOWER_RATE,
                        arena_format(list->arena, "%" PRIu64 " %s.", count, what));
}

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

static void add_deadlock(struct caveat_list *list) {
    struct arena *arena = list->arena;
    struct all_threads all = has_long_wait() ? all_threads_take(arena) : (struct all_threads){0};
    struct buffer names = {.allocator = &arena->allocator};
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (all.entries[i].is_deadlocked && count++ < MAX_NAMED_THREADS)
            buffer_format(&names, "%s%d (%s)", names.size ? ", " : "", (int)all.entries[i].id,
                          all.entries[i].snapshot.name);
    if (count)
        caveat_list_add(
            list, REMEDY_THREAD_DUMP,
            arena_format(arena,
                         "A deadlock has stopped %s %s%s: goroutine?debug=2 shows the cycle.",
                         count > 1 ? "threads" : "thread", buffer_text(&names),
                         count > MAX_NAMED_THREADS ? " and others" : ""));
}

static void add_memory_limit(struct caveat_list *list) {
    struct usage_cgroup cgroup;
    usage_find_cgroup(&cgroup);
    int64_t shared = usage_of_cgroup(&cgroup);
    struct quota_level mapped = quota_nearest_limit();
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
            return caveat_list_add(
                list, REMEDY_MEMORY_REPORT,
                arena_format(list->arena, "Memory is at %.0f%% of %s: %.0f of %.0f MiB.",
                             100 * (double)levels[i].used / (double)levels[i].limit, levels[i].name,
                             (double)levels[i].used / MIB, (double)levels[i].limit / MIB));
}

static void find_for_every_profile(struct caveat_list *list) {
    for (size_t runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        caveat_list_add(list, REMEDY_NONE, runtimes_caveat(runtime));
    if (modules_dropped())
        caveat_list_add(
            list, REMEDY_NONE,
            "Some libraries have no names: too many were in use at once, or there was no memory to "
            "record them.");
}

static void find_for_running(struct caveat_list *list) {
    if (preflight_forbidden_call(CALL_FOR_TIMERS))
        caveat_list_add(
            list, REMEDY_NONE,
            preflight_is_complete()
                ? "The seccomp filter forbids timers, so running threads have no stacks in CPU, "
                  "wall and thread profiles or in traces. Allow timer_create, timer_settime and "
                  "timer_delete (@timer in systemd)."
                : "A seccomp filter is in force, and no child process could be started to test it. "
                  "So no timer is used, and running threads have no stacks in CPU, wall and thread "
                  "profiles or in traces.");
}

static void find_for_heap(struct caveat_list *list) {
    unseen_allocators_find(list);
    add_loss(
        list, heap_unfollowed(),
        "samples were dropped from the heap's live figures: their table is full, or got no memory");
}

static void find_for_mappings(struct caveat_list *list) {
    add_loss(
        list, mappings_losses.calls,
        "calls could not be recorded, so mappings may be missing, or shown after they have gone");
    if (mappings_losses.inheritance)
        caveat_list_add(
            list, REMEDY_NONE,
            "Mappings from before a fork are missing: it came while another thread was recording "
            "one.");
}

static void find_for_locks(struct caveat_list *list) {
    add_deadlock(list);
    add_loss(list, contention_dropped(),
             "waits were dropped from the mutex profile: too many locks had waiters at once");
    if (contention_has_been_hot())
        caveat_list_add(
            list, REMEDY_NONE,
            "A lock has been hot, so the kernel's tick sampled its waits. Its delay may be low: a "
            "thread that loses a race for a lock that looked free is not seen.");
}

static void find_for_threads(struct caveat_list *list) {
    if (access("/proc/self/task", R_OK) != 0)
        caveat_list_add(
            list, REMEDY_NONE,
            "/proc can't be read, so threads that libc started are not seen, and waiting threads "
            "have no names.");
}

static void find_for_no_profile(struct caveat_list *list) {
    add_memory_limit(list);
    caveat_list_add(list, REMEDY_CPU_PROFILE, throttling_describe(list->arena));
    caveat_list_add(list, REMEDY_NONE, unasked_history_caveat());
    add_loss(list,
             counters_get(&heap_counters, COUNTERS_OVERFLOW)->values[COUNTERS_COUNT] / COUNTERS_ONE,
             "allocations have no stack: the table of stacks was full");
    add_loss(list, sampling_untimed(), "threads had no timer in the last CPU profile");
}

void caveat_list_find(struct caveat_list *list, enum caveat_topic topic) {
    static void (*const finders[CAVEAT_TOPICS])(struct caveat_list *) = {
        [CAVEAT_EVERY_PROFILE] = find_for_every_profile,
        [CAVEAT_RUNNING] = find_for_running,
        [CAVEAT_HEAP] = find_for_heap,
        [CAVEAT_MAPPINGS] = find_for_mappings,
        [CAVEAT_LOCKS] = find_for_locks,
        [CAVEAT_THREADS] = find_for_threads,
        [CAVEAT_NO_PROFILE] = find_for_no_profile,
    };
    for (size_t i = 0; caveats_get(topic, i); i++)
        caveat_list_add(list, REMEDY_NONE, caveats_get(topic, i));
    finders[topic](list);
}

void caveat_list_comment(struct profile *profile, enum caveat_topic topic) {
    struct arena arena;
    arena_start(&arena);
    struct caveat_list list = {.arena = &arena};
    if (topic != CAVEAT_EVERY_PROFILE)
        caveat_list_find(&list, topic);
    if (topic == CAVEAT_THREADS)
        caveat_list_find(&list, CAVEAT_RUNNING);
    caveat_list_find(&list, CAVEAT_EVERY_PROFILE);
    for (size_t i = 0; i < list.count; i++)
        profile_add_comment(profile, "%s", list.items[i].text);
    profile->allocator->failed |= arena.allocator.failed;
    arena_release(&arena);
}
