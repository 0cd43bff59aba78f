// The table of profiles, with the shape of each and its count for the index.
#include "shim/report/kinds.h"

#include "shim/process/self.h"
#include "shim/profiles/contention.h"
#include "shim/profiles/heap.h"
#include "shim/profiles/threadcreate.h"
#include "shim/profiles/wait.h"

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
    int64_t count = threadcreate_tally.overflow.values[0];
    for (const struct tally_row *row = threadcreate_tally.newest; row; row = row->older)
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
