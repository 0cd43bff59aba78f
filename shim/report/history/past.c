#include "shim/report/history/past.h"

#include "shim/base/clock.h"
#include "shim/base/config/moment.h"
#include "shim/profiles/cpu/unasked.h"
#include "shim/profiles/threads/wall.h"
#include "shim/report/history/timeline.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const rate_names[CHANGES_TABLES] = {
    [HISTORY_HEAP] = "PPROF_HEAP_RATE",
    [HISTORY_MUTEX] = "PPROF_MUTEX_FRACTION",
    [HISTORY_BLOCK] = "PPROF_BLOCK_RATE",
    [HISTORY_CPU] = "PPROF_HISTORY_HZ",
};

// Times that differ by less are not worth a word.
#define NEGLIGIBLE (1500 * MILLISECOND)

enum history_table past_table_of(const struct report_kind *kind) {
    enum history_table table = 0;
    while (table < HISTORY_WALL &&
           history_tables[table] != (kind->table ? kind->table : kind->samples))
        table++;
    return table;
}

// How much of the span was recorded.
static int64_t recorded_time(const struct history_point *points, struct history_span span,
                             enum history_table table) {
    int64_t time = 0;
    for (size_t i = span.first + 1; i <= span.last; i++)
        time += history_was_off(&points[i], table) ? 0 : points[i].time - points[i - 1].time;
    return time;
}

// Leaves off the intervals at either end that have no CPU samples.
static void trim_unsampled(const struct history_point *points, struct history_span *span) {
    while (span->last > span->first && history_was_off(&points[span->last], HISTORY_CPU))
        span->last--;
    while (span->first < span->last && history_was_off(&points[span->first + 1], HISTORY_CPU))
        span->first++;
}

static void admit_rate_of_zero(const struct history_point *points, struct history_span span,
                               enum history_table table, struct profile *profile) {
    bool is_moment = span.first == span.last;
    for (size_t i = is_moment ? 0 : span.first + 1; i <= span.last && rate_names[table]; i++)
        if (history_was_off(&points[i], table))
            return profile_add_comment(profile, "%s was 0 %s, so nothing was recorded meanwhile.",
                                       rate_names[table],
                                       is_moment ? "then or earlier" : "within that time");
}

static const char *explain_no_samples(void) {
    const char *caveat = unasked_history_caveat();
    return caveat ? caveat
           : settings.history_hz
               ? "no CPU samples were kept then"
               : "no CPU samples were kept then. Start with PPROF_HISTORY_HZ=19, or POST "
                 "history_hz=19 to /debug/pprof/config, to keep them from now on";
}

static void admit_folding(const struct history_point *points, size_t first, size_t last,
                          enum history_part part, struct profile *profile) {
    for (size_t i = first; i <= last; i++)
        if (points[i].folded_parts >> part & 1)
            return profile_add_comment(
                profile,
                part == HISTORY_EVENTS
                    ? "The history was too full to keep the changes of some small stacks. The "
                      "total is "
                      "true, but those may be under [other stacks], missing, or as they were later."
                    : "The history was too full to keep rare stacks whole. Their time is in [other "
                      "stacks], under their callers: read the cumulative figures.");
}

const char *past_choose_span(const struct history_point *points, size_t count,
                             const struct report_kind *kind, const struct report_request *request,
                             struct profile *profile, struct history_span *span) {
    enum history_table table = past_table_of(kind);
    int64_t offset = clock_calendar() - clock_now();
    int64_t from = request->at - offset, to = from + request->duration;
    if (count < 2)
        return "it keeps no history; set PPROF_HISTORY=1h";
    if (to < points[0].time - PAST_LEEWAY)
        return "its history does not reach that far back";
    *span = history_find(points, count, from, to);
    if (table == HISTORY_CPU)
        trim_unsampled(points, span);
    const struct history_point *first = &points[span->first], *last = &points[span->last];
    if (kind->is_timed && first == last)
        return table == HISTORY_CPU ? explain_no_samples()
                                    : "a moment has no wall time: give seconds";

    profile->time_nanos = first->time + offset;
    profile->duration_nanos =
        kind->is_timed ? recorded_time(points, *span, table) : last->time - first->time;
    profile->period = table == HISTORY_CPU    ? last->cpu_period
                      : table == HISTORY_WALL ? WALL_PAST_PERIOD
                      : table == HISTORY_HEAP ? last->heap_rate
                                              : 1;
    admit_rate_of_zero(points, *span, table, profile);
    admit_folding(points, span->first + 1, first == last ? count - 1 : span->last,
                  history_part_of(table), profile);
    return NULL;
}

void past_take(struct report *report, const struct report_request *request) {
    const struct report_kind *kind = report->kind;
    timeline_catch_up();
    const struct history *history = history_get();
    struct history_span span;
    report->refusal =
        past_choose_span(history->points, history->count, kind, request, report->profile, &span);
    if (kind->is_timed && kind->annotate)
        kind->annotate(report->profile);
    if (!report->refusal)
        report->snapshot = history_snapshot(report->arena, past_table_of(kind), kind->read, span);
}

static void widen(struct past_range *range, int64_t value, bool is_first) {
    range->least = is_first || value < range->least ? value : range->least;
    range->most = is_first || value > range->most ? value : range->most;
}

void past_cover(struct past_coverage *coverage, const struct profile *answer) {
    int64_t time = answer->time_nanos, duration = answer->duration_nanos;
    if (time <= 0 || time > INT64_MAX / 2 || duration < 0 || duration > INT64_MAX / 4)
        return;
    bool is_first = !coverage->nearest;
    if (is_first || llabs(time - coverage->at) < llabs(coverage->nearest - coverage->at))
        coverage->nearest = time;
    widen(&coverage->times, time, is_first);
    widen(&coverage->times, time + duration, false);
    widen(&coverage->durations, duration, is_first);
}

static void state_moment(const struct past_coverage *coverage, struct profile *profile) {
    struct past_range times = coverage->times;
    int64_t error = coverage->nearest - coverage->at;
    struct moment_text nearest = moment_format_exactly(coverage->nearest);
    profile->time_nanos = coverage->nearest;
    if (times.most - times.least >= MILLISECOND)
        profile_add_comment(profile, "From the history, at each process's nearest point: %s to %s.",
                            moment_format_exactly(times.least).text,
                            moment_format_exactly(times.most).text);
    else if (llabs(error) < NEGLIGIBLE)
        profile_add_comment(profile, "From the history, at its nearest point: %s.", nearest.text);
    else
        profile_add_comment(
            profile, "From the history, at its nearest point: %s, %s %s the time asked for.",
            nearest.text, moment_format_span(llabs(error)).text, error < 0 ? "before" : "after");
}

static void state_span(const struct past_coverage *coverage, struct profile *profile) {
    struct past_range durations = coverage->durations;
    char each[80] = "";
    profile->time_nanos = coverage->times.least;
    profile->duration_nanos = coverage->times.most - coverage->times.least;
    if (profile->duration_nanos - durations.least >= NEGLIGIBLE)
        snprintf(each, sizeof each, " Some processes cover as little as %s of that.",
                 moment_format_span(durations.least).text);
    profile_add_comment(profile,
                        "The history covers %s, from %s, for the %s that were asked for.%s",
                        moment_format_span(profile->duration_nanos).text,
                        moment_format_exactly(profile->time_nanos).text,
                        moment_format_span(coverage->duration).text, each);
}

void past_state_coverage(const struct past_coverage *coverage, struct profile *profile) {
    if (coverage->nearest)
        (coverage->duration ? state_span : state_moment)(coverage, profile);
}
