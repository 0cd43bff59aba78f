#include "shim/report/history/past.h"

#include "shim/base/clock.h"
#include "shim/base/config/moment.h"
#include "shim/base/config/settings.h"
#include "shim/report/history/timeline.h"

static const char NO_CPU_HISTORY[] =
    "no CPU samples were kept then. Start with PPROF_HISTORY_HZ=19, or POST history_hz=19 to "
    "/debug/pprof/config, to keep them from now on";

// Times that differ by less are not worth a word.
#define NEGLIGIBLE (1500 * MILLISECOND)

enum history_table past_table_of(const struct report_kind *kind) {
    enum history_table table = 0;
    while (table < HISTORY_CPU && history_tables[table] != kind->table)
        table++;
    return table;
}

// How much of the span has CPU samples. Sets the profile's period.
static int64_t sampled_time(const struct history_point *points, struct history_span span,
                            struct profile *profile) {
    int64_t time = 0;
    for (size_t i = span.first + 1; i <= span.last; i++) {
        if (points[i].cpu_period) {
            time += points[i].time - points[i - 1].time;
            profile->period = points[i].cpu_period;
        }
    }
    return time;
}

static void admit_folding(const struct history_point *points, size_t first, size_t last,
                          struct profile *profile) {
    for (size_t i = first; i <= last; i++)
        if (points[i].is_folded)
            profile_add_comment(profile,
                                "The history was too full to keep the changes of some small "
                                "stacks, so those are under [other stacks], or are shown "
                                "as they were later.");
}

const char *past_choose_span(const struct history_point *points, size_t count,
                             const struct report_kind *kind, const struct report_request *request,
                             struct profile *profile, struct history_span *span) {
    int64_t offset = clock_calendar() - clock_now();
    int64_t from = request->at - offset, to = from + request->duration;
    if (count < 2)
        return "it keeps no history; set PPROF_HISTORY=15m";
    *span = history_find(points, count, from, to);
    int64_t first = points[span->first].time, last = points[span->last].time;
    if (to < first - NEGLIGIBLE || from > last + NEGLIGIBLE || (from < to && first == last))
        return "its history does not reach that time";
    int64_t covered = kind->is_timed ? sampled_time(points, *span, profile) : last - first;
    if (kind->is_timed && covered == 0)
        return NO_CPU_HISTORY;

    profile->time_nanos = first + offset;
    profile->duration_nanos = covered;
    int64_t error = from == to ? first - from : covered - request->duration;
    const char *hidden = error > -NEGLIGIBLE && error < NEGLIGIBLE ? "# " : "";
    if (from == to)
        profile_add_comment(profile, "%sFrom the history, at its nearest point: %s.", hidden,
                            moment_format(first + offset).text);
    else
        profile_add_comment(
            profile, "%sThe history covers %s, from %s, for the %s that were asked for.", hidden,
            moment_format_span(covered).text, moment_format(first + offset).text,
            moment_format_span(request->duration).text);
    admit_folding(points, span->first + 1, from == to ? count - 1 : span->last, profile);
    return NULL;
}

void past_take(struct report *report, const struct report_request *request) {
    const struct report_kind *kind = report->kind;
    timeline_catch_up();
    if (kind->annotate)
        kind->annotate(report->profile);
    const struct history *history = history_get();
    struct history_span span;
    report->refusal =
        past_choose_span(history->points, history->count, kind, request, report->profile, &span);
    if (!report->refusal)
        report->snapshot = history_snapshot(report->arena, past_table_of(kind), kind->read, span);
}
