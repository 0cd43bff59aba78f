#include "shim/report/report.h"

#include "encoder/merge.h"
#include "shim/base/task.h"
#include "shim/process/self.h"
#include "shim/profiles/contention.h"
#include "shim/profiles/heap.h"
#include "shim/profiles/lives.h"
#include "shim/profiles/wait.h"
#include "shim/report/kinds.h"
#include "shim/report/mappings.h"
#include "shim/stack/dwarf.h"
#include "shim/symbols/symbols.h"

#include <unistd.h>

// clang-format off
#define HEAP_VALUES {{"alloc_objects", "count"}, {"alloc_space", "bytes"}, \
                     {"inuse_objects", "count"}, {"inuse_space", "bytes"}}, 4
static const struct profile_shape
    cpu = {{{"samples", "count"}, {"cpu", "nanoseconds"}}, 2, {"cpu", "nanoseconds"}, NULL},
    wall = {{{"samples", "count"}, {"time", "nanoseconds"}}, 2, {"wallclock", "nanoseconds"}, NULL},
    heap = {HEAP_VALUES, {"space", "bytes"}, NULL},
    allocs = {HEAP_VALUES, {"space", "bytes"}, "alloc_space"},
    in_use = {{{"inuse_objects", "count"}, {"inuse_space", "bytes"}}, 2, {"space", "bytes"}, NULL},
    delays = {{{"contentions", "count"}, {"delay", "nanoseconds"}}, 2, {"contentions", "count"},
              NULL},
    threads = {{{"goroutine", "count"}}, 1, {"goroutine", "count"}, NULL},
    created = {{{"threadcreate", "count"}}, 1, {"threadcreate", "count"}, NULL};
// clang-format on

static int64_t count_heap(void) {
    return (int64_t)tally_count_from(heap_tally.newest);
}

static int64_t count_block(void) {
    return (int64_t)tally_count_from(wait_tally.newest);
}

static int64_t count_mutex(void) {
    return (int64_t)tally_count_from(contention_tally.newest);
}

static int64_t count_threads(void) {
    int64_t count = 0;
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        count += thread->state >= THREAD_STARTED;
    return count;
}

static int64_t count_created(void) {
    int64_t count = lives_tally.overflow.values[0];
    for (const struct tally_row *row = lives_tally.newest; row; row = row->older)
        count += row->origin == self.identity ? row->values[0] : 0;
    return count;
}

const struct report_kind report_kinds[] = {
    {"profile", NULL, "cpu", "Where the CPU time goes. Start here when a program is busy.", &cpu,
     .is_timed = true, .fill = cpu_report_fill},
    {"wall", "fgprof", NULL,
     "Where every thread's time goes, running or waiting. For a program that is slow but not busy.",
     &wall, .is_timed = true, .fill = wall_report_fill},
    {"heap", NULL, "heap", "What holds heap memory now. For a leak, add seconds to see what grows.",
     &heap, .has_delta = true, .is_cumulative = true, .is_memory = true, .form = TEXT_HEAP,
     heap_report_fill, count_heap},
    {"allocs", NULL, NULL, "What has allocated most since the start, freed or not.", &allocs,
     .has_delta = true, .is_cumulative = true, .form = TEXT_HEAP, heap_report_fill, count_heap},
    {"peak", NULL, "peak", "What held heap memory when there was most of it. For a passing spike.",
     &in_use, .is_memory = true, .form = TEXT_HEAP, heap_report_fill_peak, count_heap},
    {"mmap", NULL, "mmap", "What holds anonymous mappings. For memory that heap does not explain.",
     &in_use, .has_delta = true, .is_memory = true, .form = TEXT_HEAP, mappings_report_fill,
     mappings_report_count},
    {"mutex", NULL, "mutex", "Who held a lock while others waited for it.", &delays,
     .has_delta = true, .is_cumulative = true, .form = TEXT_MUTEX, waits_report_fill_mutex,
     count_mutex},
    {"block", NULL, "block", "Who waited for a lock, a condition or another thread, and how long.",
     &delays, .has_delta = true, .is_cumulative = true, .form = TEXT_BLOCK, waits_report_fill_block,
     count_block},
    {"goroutine", "threads", NULL, "What every thread is doing now. For a hang, use debug=2.",
     &threads, .has_delta = true, .form = TEXT_COUNTS, threads_report_fill, count_threads},
    {"threadcreate", NULL, NULL, "What has created threads.", &created, .has_delta = true,
     .form = TEXT_COUNTS, threads_report_fill_created, count_created},
    {0},
};

const struct report_kind *report_find(const char *name) {
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        if (strcmp(name, kind->name) == 0 || (kind->alias && strcmp(name, kind->alias) == 0))
            return kind;
    return NULL;
}

static const char NO_LIBUNWIND[] =
    "libunwind could not be loaded, so stacks follow frame pointers, and stop or skip callers in "
    "code built without them. Install libunwind8.";

static struct profile *take_once(const struct report_kind *kind,
                                 const struct report_request *request) {
    struct profile *profile = profile_create(&request->arena->allocator, kind->shape);
    if (!profile)
        return NULL;
    profile->period = 1;
    profile->time_nanos = clock_calendar();
    // pprof keeps a comment that starts with # out of its reports.
    profile_add_comment(profile, "# pprofshim " PPROFSHIM_VERSION);
    kind->fill(profile, request);
    if (!dwarf_is_loaded())
        profile_add_comment(profile, "%s", NO_LIBUNWIND);
    if (modules_dropped())
        profile_add_comment(profile,
                            "Too many libraries have been loaded: new ones have no names.");
    return request->arena->allocator.failed ? NULL : profile;
}

struct profile *report_take(const struct report_kind *kind, const struct report_request *request) {
    int64_t began = clock_now();
    struct profile *first = take_once(kind, request);
    if (!first || kind->is_timed || request->duration == 0)
        return first;
    task_sleep(began + request->duration);
    struct profile *second = take_once(kind, request);
    return second ? merge_delta(&request->arena->allocator, first, second) : NULL;
}

void report_name_addresses(struct arena *arena, const uintptr_t *addresses, const char **names,
                           size_t count) {
    struct symbols_query *queries = ARENA_NEW(arena, struct symbols_query, count);
    for (size_t i = 0; queries && i < count; i++) {
        queries[i].module = modules_look_up(addresses[i]);
        queries[i].address = addresses[i];
        task_pace();
    }
    if (queries)
        symbols_resolve(arena, queries, count);
    for (size_t i = 0; i < count; i++) {
        const struct symbols_query *query = queries ? &queries[i] : NULL;
        // Nameless code is known by its unwind entry here too, as it is in the profiles.
        bool is_code = query && query->module && query->address >= query->module->code_start &&
                       query->address < query->module->code_limit;
        names[i] = query && query->line_count && (query->is_named || is_code)
                       ? query->lines[query->line_count - 1].name
                       : frame_made_up_name(addresses[i]);
    }
}

void report_apply_settings(void) {
    heap_apply_rate();
}

size_t report_shortfalls(const char *sentences[REPORT_MOST_SHORTFALLS]) {
    size_t count = 0;
    if (!dwarf_is_loaded())
        sentences[count++] = NO_LIBUNWIND;
    if (self.bypasses_allocator_hooks)
        sentences[count++] = heap_report_bypassed;
    if (access("/proc/self/task", R_OK) != 0)
        sentences[count++] = "/proc can't be read, so threads that libc started are not seen, and "
                             "waiting threads have no names.";
    else if (access("/proc/thread-self/syscall", R_OK) != 0 && geteuid() != 0)
        sentences[count++] = "The process is not dumpable, so a thread that waits in a call that "
                             "we don't interpose has no stack.";
    return count;
}
