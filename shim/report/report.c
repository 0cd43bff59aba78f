#include "shim/report/report.h"

#include "shim/base/io/task.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/caveat_list.h"
#include "shim/report/history/past.h"
#include "shim/report/history/timeline.h"
#include "shim/report/thinning.h"
#include "shim/runtimes/runtimes.h"
#include "shim/symbols/symbols.h"

struct profile *report_start_profile(const struct report_kind *kind, struct arena *arena) {
    struct profile *profile = profile_create(&arena->allocator, kind->shape);
    if (!profile)
        return NULL;
    profile->period = 1;
    profile->time_nanos = clock_calendar();
    // pprof keeps a comment that starts with # out of its reports.
    profile_add_comment(profile, "# pprofshim " PPROFSHIM_VERSION);
    return profile;
}

// Brings the table up to date. A second call leaves the growth of `outside` since the first.
static struct profile *prepare(struct report *report, const struct report_request *request,
                               struct counters *table) {
    const struct report_kind *kind = report->kind;
    if (kind->catch_up)
        report->outside = kind->catch_up(request->arena) - report->outside;
    struct profile *profile = report_start_profile(kind, request->arena);
    if (profile && kind->record)
        kind->record(profile, request, table);
    if (profile && kind->annotate)
        kind->annotate(profile);
    return profile;
}

// The rows without a stack come last.
static void admit_what_is_missing(const struct report *report) {
    const struct snapshot *snapshot = report->snapshot;
    int column = profile_find_column(report->profile, NULL);
    int64_t total = 0;
    for (const struct snapshot_row *row = snapshot->rows; row < snapshot->rows + snapshot->count;
         row++) {
        total += row->values[column];
        if (row->id == COUNTERS_OVERFLOW)
            profile_add_comment(report->profile,
                                "The table of stacks was full, or got no memory: the stacks that "
                                "came then are counted together, under %s.",
                                frame_made_up_name(FRAME_TABLE_FULL));
        else if (row->id > COUNTERS_OVERFLOW && totals_are_apart(row->values[column], total, 0))
            profile_add_comment(report->profile,
                                "Small stacks that have been idle for long are counted under %s.",
                                frame_made_up_name(FRAME_OTHER_STACKS));
    }
    caveat_list_comment(report->profile, report->kind->topic);
}

// The first snapshot has an arena of its own, so that it is gone before any frame is named.
static void take_delta(struct report *report, const struct report_request *request,
                       struct counters *table) {
    const struct report_kind *kind = report->kind;
    struct arena arena;
    arena_start(&arena);
    struct report_request first_request = *request;
    first_request.arena = &arena;
    const struct profile *head = prepare(report, &first_request, table);
    int64_t began = clock_now();
    const struct snapshot *first = head ? snapshot_take(&arena, table, kind->read) : NULL;
    if (first) {
        task_sleep(began + request->duration);
        report->profile = prepare(report, request, table);
    }
    if (report->profile) {
        report->snapshot = snapshot_take_since(request->arena, first, kind->read);
        report->profile->duration_nanos = report->profile->time_nanos - head->time_nanos;
    }
    request->arena->allocator.failed |= arena.allocator.failed;
    arena_release(&arena);
}

struct report *report_take(const struct report_kind *kind, const struct report_request *request) {
    struct arena *arena = request->arena;
    struct counters *table = kind->table   ? kind->table
                             : request->at ? kind->samples
                                           : counters_create(arena);
    struct report *report = ARENA_NEW(arena, struct report, 1);
    if (!table || !report)
        return NULL;
    *report = (struct report){kind, arena, .is_delta = request->duration && !kind->is_timed,
                              .is_past = request->at != 0};
    if (report->is_past && (report->profile = report_start_profile(kind, arena)))
        past_take(report, request);
    else if (report->is_delta)
        take_delta(report, request, table);
    else if ((report->profile = prepare(report, request, table)))
        report->snapshot = snapshot_take(arena, table, kind->read);
    if (!report->snapshot)
        return report->refusal ? report : NULL;
    if (report->is_delta && kind->annotate_delta)
        kind->annotate_delta(report->profile, report->snapshot);
    if (!report->is_past && kind->reconcile)
        kind->reconcile(report->profile, report->snapshot, report->outside);
    if (kind->table)
        thinning_annotate(report, report->snapshot);
    // Memory that a delta or the past lacks may be what the heap has freed since.
    bool is_live_now = !report->is_delta && !report->is_past;
    totals_admit_memory(report->profile, kind->shows == TOTALS_LIVE_HEAP && !is_live_now
                                             ? TOTALS_ANY_HEAP
                                             : kind->shows);
    if (kind->topic == CAVEAT_HEAP)
        heap_report_explain_objects(report->profile);
    if (kind->regroup)
        kind->regroup(arena, report->profile, report->snapshot);
    admit_what_is_missing(report);
    return arena->allocator.failed ? NULL : report;
}

void report_name_addresses(struct arena *arena, const uintptr_t *addresses, const char **names,
                           size_t count) {
    struct symbols_query *queries = ARENA_NEW(arena, struct symbols_query, count);
    for (size_t i = 0; queries && i < count; i++) {
        queries[i].module = modules_look_up(arena, addresses[i]);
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
        struct function_description function;
        if (functions_describe(addresses[i], &function) ||
            (query && query->is_named && !query->module &&
             runtimes_split_perf_map_name(names[i], &function)))
            names[i] = arena_format(arena, "%s", function.name);
    }
}

void report_apply_settings(void) {
    heap_apply_rate();
    runtimes_stop_duty_cycles();
    wait_apply_settings();
    timeline_apply_settings();
}
