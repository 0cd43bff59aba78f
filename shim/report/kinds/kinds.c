#include "shim/report/kinds/kinds.h"

#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/profiles/stalls/turn.h"
#include "shim/profiles/threads/threadcreate.h"
#include "shim/profiles/waits/contention.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/history/history.h"
#include "shim/report/memory/arenas.h"
#include "shim/report/thinning.h"

// clang-format off
#define HEAP_VALUES {{"alloc_objects", "count"}, {"alloc_space", "bytes"}, \
                     {"inuse_objects", "count"}, {"inuse_space", "bytes"}}, 4
static const struct profile_shape
    cpu = {{{"samples", "count"}, {"cpu", "nanoseconds"}}, 2, {"cpu", "nanoseconds"}, NULL},
    wall = {{{"samples", "count"}, {"time", "nanoseconds"}}, 2, {"wallclock", "nanoseconds"}, NULL},
    faults = {{{"samples", "count"}, {"faults", "count"}}, 2, {"faults", "count"}, NULL},
    heap = {HEAP_VALUES, {"space", "bytes"}, NULL},
    allocs = {HEAP_VALUES, {"space", "bytes"}, "alloc_space"},
    in_use = {{{"inuse_objects", "count"}, {"inuse_space", "bytes"}}, 2, {"space", "bytes"}, NULL},
    delays = {{{"contentions", "count"}, {"delay", "nanoseconds"}}, 2, {"contentions", "count"},
              NULL},
    stalls = {{{"stalls", "count"}, {"delay", "nanoseconds"}}, 2, {"stalls", "count"}, NULL},
    threads = {{{"goroutine", "count"}}, 1, {"goroutine", "count"}, NULL},
    created = {{{"threadcreate", "count"}}, 1, {"threadcreate", "count"}, NULL};
// clang-format on

const struct report_kind report_kinds[] = {
    {"profile", NULL, "cpu", "Where the CPU time goes. Start here when a program is busy.", &cpu,
     .is_timed = true, .has_rate = true, .has_past = true, .topic = CAVEAT_RUNNING,
     .record = cpu_report_record, snapshot_read_plainly, threads_report_label,
     .samples = &history_cpu_counters},
    {"wall", "fgprof", NULL,
     "Where every thread's time goes, running or waiting. For a program that is slow but not busy.",
     &wall, .is_timed = true, .has_rate = true, .has_past = true, .has_idle = true,
     .topic = CAVEAT_THREADS, .record = wall_report_record, snapshot_read_plainly,
     wall_report_label, wall_report_annotate, .samples = &history_wall_counters},
    {"faults", NULL, NULL,
     "Where page faults are taken. For CPU time that a function's own work does not explain.",
     &faults, .is_timed = true, .record = faults_report_record, snapshot_read_plainly,
     threads_report_label},
    {"heap", NULL, "heap", "What holds heap memory now. Add ago=5m to see what held it then.",
     &heap, .has_delta = true, .has_past = true, .is_cumulative = true, .is_memory = true,
     .charges_caller = true, .shows = TOTALS_LIVE_HEAP, .topic = CAVEAT_HEAP, TEXT_HEAP,
     &heap_counters, .read = heap_read, heap_report_label, heap_report_annotate,
     .annotate_delta = heap_report_annotate_delta},
    {"allocs", NULL, NULL, "What has allocated most since the start, freed or not.", &allocs,
     .has_delta = true, .has_past = true, .is_cumulative = true, .charges_caller = true,
     .shows = TOTALS_ANY_HEAP, .topic = CAVEAT_HEAP, TEXT_HEAP, &heap_counters, .read = heap_read,
     heap_report_label, heap_report_annotate, .annotate_delta = heap_report_annotate_delta},
    {"peak", NULL, "peak", "What held heap memory when there was most of it. For a passing spike.",
     &in_use, .is_memory = true, .charges_caller = true, .shows = TOTALS_ANY_HEAP,
     .topic = CAVEAT_HEAP, TEXT_HEAP, &heap_counters, .read = heap_read_peak, heap_report_label,
     heap_report_annotate_peak},
    {"leaks", NULL, NULL, "What keeps growing, and how fast. Churn and full caches are left out.",
     &in_use, .charges_caller = true, .shows = TOTALS_HEAP_AND_MAPPINGS, .topic = CAVEAT_HEAP,
     TEXT_HEAP, .record = leaks_report_record, snapshot_read_plainly, leaks_report_label},
    {"mmap", NULL, "mmap", "What holds anonymous mappings. For memory that heap does not explain.",
     &in_use, .has_delta = true, .has_past = true, .is_memory = true,
     .shows = TOTALS_HEAP_AND_MAPPINGS, .topic = CAVEAT_MAPPINGS, TEXT_HEAP, &mappings_counters,
     .read = mappings_report_read, thinning_label, mappings_report_annotate, mappings_report_count,
     .regroup = arenas_regroup},
    {"mutex", NULL, "mutex", "Who held a lock while others waited for it.", &delays,
     .has_delta = true, .has_past = true, .is_cumulative = true, .charges_caller = true,
     .topic = CAVEAT_LOCKS, TEXT_MUTEX, &contention_counters, .read = waits_report_read,
     thinning_label, waits_report_annotate_mutex, .catch_up = waits_report_catch_up_mutex,
     waits_report_reconcile_mutex},
    {"block", NULL, "block", "Who waited for a lock, a condition or another thread, and how long.",
     &delays, .has_delta = true, .has_past = true, .is_cumulative = true, .charges_caller = true,
     .topic = CAVEAT_LOCKS, TEXT_BLOCK, &wait_counters, .read = waits_report_read,
     waits_report_label, waits_report_annotate_block, .catch_up = waits_report_catch_up_block,
     waits_report_reconcile_block},
    {"stalls", NULL, "stalls",
     "Where event loops were while they stalled. For latency that comes now and then.", &stalls,
     .has_delta = true, .has_past = true, .is_cumulative = true, .topic = CAVEAT_THREADS,
     TEXT_BLOCK, &turn_counters, .read = stalls_report_read, stalls_report_label,
     stalls_report_annotate, stalls_report_count, .is_rare = true},
    {"goroutine", "threads", NULL, "What every thread is doing now. For a hang, use debug=2.",
     &threads, .has_delta = true, .topic = CAVEAT_THREADS, TEXT_COUNTS,
     .record = threads_report_record, snapshot_read_plainly, threads_report_state_label,
     .count = threads_report_count},
    {"threadcreate", NULL, NULL, "What has created threads.", &created, .has_delta = true,
     .form = TEXT_COUNTS, &threadcreate_counters, .read = threads_report_read_created,
     .count = threads_report_count_created},
    {0},
};

const struct report_kind *kinds_find(const char *name) {
    for (const struct report_kind *kind = report_kinds; kind->name; kind++)
        if (strcmp(name, kind->name) == 0 || (kind->alias && strcmp(name, kind->alias) == 0))
            return kind;
    return NULL;
}

int64_t kinds_count(const struct report_kind *kind) {
    return kind->count ? kind->count() : kind->table ? kind->table->rows.count : 0;
}
