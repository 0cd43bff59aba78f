#include "shim/server/routes/summary.h"

#include "encoder/amount.h"
#include "shim/base/config/moment.h"
#include "shim/base/config/settings.h"
#include "shim/group/collect.h"
#include "shim/group/lost.h"
#include "shim/report/history/leaks.h"
#include "shim/report/summary_rows.h"
#include "shim/report/waits/idle_stacks.h"
#include "shim/server/routes/history.h"
#include "shim/server/routes/overview.h"
#include "shim/server/routes/summary_figures.h"
#include "shim/support/extremes.h"

#include <inttypes.h>
#include <string.h>

#define SPAN MINUTE
#define TREND_SPAN (5 * MINUTE)
#define RECORDING SECOND

// Less has too few samples for a section, or does not matter.
#define LEAST_HEAP (2 * (int64_t)MIB)
#define LEAST_WAITING (2 * SECOND)
enum { LEAST_TIME_PART = 100 };

// Memory that is mostly outside the heap gets a note from this size.
#define NOTABLE_MEMORY (128 * (int64_t)MIB)

// Fewer short-lived processes than this are probes, or commands such as the reader's own.
enum { MANY_PROCESSES = 20 };

enum { MAX_LEAKS = 2, LONGEST_NAME = 60, LEAK_COUNT = 0, LEAK_BYTES = 1 };

struct survey {
    struct route_context *context;
    struct arena *arena;
    const struct index_page *index;
    struct selection selection;
    int64_t at;             // when the span begins, as a calendar time; 0 without a history
    const char *span_query; // that asks a profile for it
    struct summary_figures figures;
    struct summary summary;
    size_t section_count;
    bool has_brief_processes; // many, whose CPU time is in no history
    bool has_runtime_locks;   // with waiters, whose delay is not in the mutex profile
};

static const char *request_for(const struct survey *survey, const char *route, const char *query) {
    return arena_format(
        survey->arena, ROUTES_ROOT "%s",
        index_findings_link(&survey->arena->allocator, survey->index, route, query));
}

static const char *top_of(const struct survey *survey, const char *route, const char *query) {
    return request_for(survey, route, arena_format(survey->arena, "format=top%s", query));
}

// NULL, with a note, if it can't be had.
static struct profile *take(struct survey *survey, const char *route, int64_t at,
                            int64_t duration) {
    struct collect_request request = {kinds_find(route), survey->selection, duration, .at = at,
                                      .limits = FOLD_PPROF_LIMITS};
    const char *failure = "there is no memory for it";
    struct profile *profile = collect(survey->arena, &request, &failure);
    if (!profile)
        summary_add_note(&survey->summary,
                         arena_format(survey->arena, "Some figures are missing: %s.", failure),
                         NULL);
    return profile;
}

static struct profile *take_span(struct survey *survey, const char *route) {
    return take(survey, route, survey->at, survey->at ? SPAN : 0);
}

static struct profile *take_latest(struct survey *survey, const char *route) {
    return take(survey, route, clock_calendar() - FIGURES_SLICE, FIGURES_SLICE);
}

static struct summary_rows rows_of(const struct profile *profile) {
    return profile ? summary_rows_find(profile, (size_t)profile_find_column(profile, NULL))
                   : (struct summary_rows){0};
}

static const char *shorten(const struct survey *survey, const char *name) {
    return summary_rows_shorten(&survey->arena->allocator, name, LONGEST_NAME);
}

// Gives the profile's total, or -1.
static int64_t add_section(struct survey *survey, const char *title, const struct profile *profile,
                           int64_t least, const char *more) {
    if (!profile)
        return -1;
    size_t column = (size_t)profile_find_column(profile, NULL);
    int64_t total = profile_total(profile, column);
    if (total >= least)
        survey->summary.sections[survey->section_count++] =
            (struct summary_section){title, profile, column, more};
    return total;
}

static void record_cpu(struct survey *survey, bool has_been_busy) {
    int64_t least = 2 * RECORDING / LEAST_TIME_PART;
    const char *more = top_of(survey, "profile", "&seconds=10");
    if (settings.cpu_hz == 0)
        return summary_add_note(&survey->summary, "PPROF_CPU_HZ is 0, so CPU time is not sampled.",
                                top_of(survey, "profile", "&seconds=10&hz=100"));
    int64_t total = add_section(survey, "CPU time in 1s, recorded just now",
                                take(survey, "profile", 0, RECORDING), least, more);
    if (has_been_busy && total >= 0 && total < least)
        summary_add_note(&survey->summary,
                         "Past CPU time has no samples, and it was idle for the 1s just recorded.",
                         more);
}

static void add_cpu(struct survey *survey) {
    const int64_t *total = survey->figures.total.of;
    bool has_been_busy = total[FIGURE_CPU] >= survey->figures.span / LEAST_TIME_PART;
    bool is_new = total[FIGURE_AGE] < RECORDING && total[FIGURE_CPU] < TOTALS_NOTABLE_TIME;
    bool must_record =
        (has_been_busy && (is_new || survey->figures.lacks_samples)) ||
        (survey->has_brief_processes && total[FIGURE_CPU] < survey->figures.span / 4);
    if (!survey->figures.is_past && (!survey->at || must_record))
        record_cpu(survey, has_been_busy && !is_new);
    else if (survey->figures.peaks.has_surge)
        add_section(survey, "CPU time in the last 10s", take_latest(survey, "profile"), 1,
                    top_of(survey, "profile", "&ago=10s&seconds=10"));
    else if (has_been_busy)
        add_section(survey, "CPU time", take_span(survey, "profile"), 1,
                    top_of(survey, "profile", survey->span_query));
}

static void note_burst(struct survey *survey) {
    int64_t ago = survey->figures.peaks.burst_ago, at = survey->at + SPAN - ago;
    if (!ago)
        return;
    int64_t used = survey->figures.total.of[FIGURE_SLICES + ago / FIGURES_SLICE - 1];
    struct summary_rows found = rows_of(take(survey, "profile", at, FIGURES_SLICE));
    summary_add_note(
        &survey->summary,
        arena_format(survey->arena, "CPU use peaked %s ago, at %s in 10s%s%s.",
                     moment_format_span(ago).text, amount_format(used, "ns").text,
                     found.count ? ", most of all in " : "",
                     found.count ? shorten(survey, found.rows->name) : ""),
        top_of(survey, "profile",
               arena_format(survey->arena, "&at=%s&seconds=10", moment_format(at).text)));
}

static int64_t add_heap(struct survey *survey) {
    if (!survey->figures.living)
        return -1;
    int64_t at = survey->figures.is_past ? smaller(survey->at + SPAN, clock_calendar()) : 0;
    const char *query = at ? arena_format(survey->arena, "&at=%s", moment_format(at).text) : "";
    int64_t heap = add_section(survey, "Heap in use", take(survey, "heap", at, 0), LEAST_HEAP,
                               top_of(survey, "heap", query));
    int64_t memory = survey->figures.least_memory;
    if (!at && memory >= NOTABLE_MEMORY && heap < memory / 2)
        summary_add_note(&survey->summary, "Most of the memory is outside the sampled heap.",
                         request_for(survey, "memory", ""));
    return heap || settings.heap_rate ? heap : -1;
}

static int64_t add_locks(struct survey *survey) {
    int64_t delay = add_section(survey, "Lock delay, by holder", take_span(survey, "mutex"),
                                survey->figures.span / LEAST_TIME_PART,
                                top_of(survey, "mutex", survey->span_query));
    return (delay || settings.mutex_fraction) && !survey->has_runtime_locks ? delay : -1;
}

static void add_waiting(struct survey *survey) {
    struct profile *wall = survey->at ? take_span(survey, "wall") : NULL;
    if (!wall)
        return;
    idle_stacks_keep(wall, IDLE_STACKS_SURE_WAITS);
    add_section(survey, "Waiting, not counting idle threads", wall,
                larger(LEAST_WAITING, survey->figures.span / 10),
                top_of(survey, "wall", survey->span_query));
}

// No holder is recorded, so neither a deadlock nor a long hold is found among these.
static void add_runtime_locks(struct survey *survey) {
    struct profile *wall = survey->at ? take_latest(survey, "wall") : NULL;
    if (!wall)
        return;
    idle_stacks_keep(wall, IDLE_STACKS_RUNTIME_LOCKS);
    struct summary_rows found = rows_of(wall);
    int64_t span = larger(wall->duration_nanos, LEAST_WAITING);
    survey->has_runtime_locks = found.total >= larger(span / 2, LEAST_WAITING);
    if (survey->has_runtime_locks)
        summary_add_finding(
            &survey->summary,
            arena_format(
                survey->arena,
                "%.1f threads on average waited for a lock in the last %s, most of all in %s. "
                "Its holder is not recorded, so this may be a deadlock.",
                (double)found.total / (double)span, moment_format_span(span).text,
                shorten(survey, found.rows->name)),
            request_for(survey, "goroutine", "debug=2"));
}

static void add_lost(struct survey *survey) {
    if (!survey->at)
        return;
    const char *deaths =
        lost_describe_deaths(survey->arena, &survey->selection, clock_calendar() - TREND_SPAN);
    summary_add_finding(&survey->summary, deaths, NULL);
    const char *missing =
        lost_describe(survey->arena, &survey->selection, survey->at, MANY_PROCESSES);
    survey->has_brief_processes =
        missing && !lost_describe(survey->arena, &survey->selection, survey->at, SIZE_MAX);
    if (survey->has_brief_processes)
        summary_add_note(&survey->summary,
                         "Many processes lived under 2s, and only a recording has their CPU time.",
                         top_of(survey, "profile", "&seconds=10"));
    else if (!deaths)
        summary_add_note(&survey->summary, missing, NULL);
}

static int64_t number_label(const struct profile_sample *sample, const char *key) {
    const struct profile_label *label = profile_find_label(sample, key);
    return label ? label->number : 0;
}

// Workers that leak alike are one finding, which names the worst.
static void add_leaks(struct survey *survey) {
    struct arena *arena = survey->arena;
    struct profile *leaks = take(survey, "leaks", 0, 0);
    if (!leaks)
        return;
    // The rates are to be added up by function, and the counts are not needed.
    for (size_t i = 0; i < leaks->sample_count; i++)
        leaks->samples[i].values[LEAK_COUNT] = number_label(&leaks->samples[i], "bytes_per_minute");
    struct summary_rows found = summary_rows_find(leaks, LEAK_BYTES);
    for (const struct summary_row *row = found.rows;
         row < found.rows + found.count && row < found.rows + MAX_LEAKS; row++) {
        int64_t pid = survey->figures.count > 1 ? number_label(row->largest, "pid") : 0;
        summary_add_finding(
            &survey->summary,
            arena_format(arena, "Memory from %s keeps growing, by %s a minute and %s so far%s.",
                         shorten(survey, row->name),
                         amount_format(row->values[LEAK_COUNT], "bytes").text,
                         amount_format(row->values[LEAK_BYTES], "bytes").text,
                         pid ? arena_format(arena, ", most of all in pid %" PRId64, pid) : ""),
            top_of(survey, "leaks", ""));
    }
}

static void add_findings(struct survey *survey, const struct index_findings *findings,
                         bool are_over) {
    struct arena *arena = survey->arena;
    for (size_t i = 0; i < findings->count; i++) {
        const struct index_finding *finding = &findings->items[i];
        struct buffer text = {.allocator = &arena->allocator};
        if (finding->is_over != are_over)
            continue;
        buffer_append_text(&text, finding->text);
        if (finding->function)
            buffer_format(&text, " in %s.", shorten(survey, finding->function));
        if (finding->alike)
            buffer_format(&text, " (And %zu more like it.)", finding->alike);
        if (finding->is_our_loss)
            summary_add_note(&survey->summary, text.bytes, request_for(survey, "config", ""));
        else
            summary_add_finding(&survey->summary, text.bytes,
                                finding->link.label
                                    ? arena_format(arena, ROUTES_ROOT "%s", finding->link.address)
                                    : NULL);
    }
}

static void note_what_is_off(struct survey *survey) {
    const struct {
        int64_t value;
        const char *note;
    } rates[] = {
        {settings.heap_rate, "PPROF_HEAP_RATE is 0, so the heap and its leaks are not seen."},
        {settings.mutex_fraction,
         "PPROF_MUTEX_FRACTION is 0, so the holders of locks are not seen."},
        {settings.stall, "PPROF_STALL is 0, so stalls are not seen."},
    };
    if (!survey->at)
        summary_add_note(&survey->summary,
                         "PPROF_HISTORY is 0, so waits, trends and some leaks are not seen.",
                         top_of(survey, "wall", "&seconds=10"));
    for (size_t i = 0; i < COUNT_OF(rates); i++)
        summary_add_note(&survey->summary, rates[i].value ? NULL : rates[i].note, NULL);
}

// A caveat's first sentence says what is missing.
static void add_caveats(struct survey *survey) {
    for (size_t i = 0; i < survey->index->caveat_count; i++) {
        const struct index_caveat *caveat = &survey->index->caveats[i];
        const char *stop = strstr(caveat->text, ". ");
        if (caveat->remedy == REMEDY_NONE)
            summary_add_note(&survey->summary,
                             stop ? allocator_text(&survey->arena->allocator, caveat->text,
                                                   (size_t)(stop + 1 - caveat->text))
                                  : caveat->text,
                             NULL);
    }
}

static const char *describe_heading(const struct survey *survey) {
    struct arena *arena = survey->arena;
    const struct process_info *main = &survey->context->main;
    size_t count = survey->index->process_count;
    return arena_format(
        arena, "%s (pid %" PRId64 ")%s, %s",
        summary_rows_shorten(&arena->allocator, main->name, SUMMARY_WIDTH / 4), main->pid,
        count > 1 ? arena_format(arena, " and %zu more process%s", count - 1, count > 2 ? "es" : "")
                  : "",
        survey->figures.is_past
            ? arena_format(arena, "the minute from %s", moment_format(survey->at).text)
            : arena_format(arena, "up %s, at %s",
                           moment_format_span(clock_now() - main->started).text,
                           moment_format(clock_calendar()).text));
}

static const char *describe_calm(const struct survey *survey) {
    if (survey->figures.is_past)
        return "Nothing is seen to be wrong now.";
    return clock_now() - survey->context->main.started < 2 * LEAKS_SHORTEST_WINDOW
               ? "Nothing is seen to be wrong, though it is too early to tell a leak."
               : "Nothing is seen to be wrong: no deadlock, stall, leak, or limit on memory or "
                 "CPU.";
}

// False if the request has been refused.
static bool choose_span(struct survey *survey) {
    struct route_context *context = survey->context;
    if (!history_route_read_time(context, SPAN, &survey->at))
        return false;
    bool is_past = survey->at != 0;
    int64_t now = clock_now(), offset = clock_calendar() - now;
    if (!is_past && settings.history)
        survey->at = now + offset - SPAN;
    int64_t from = survey->at ? survey->at - offset : 0;
    int64_t to = survey->at ? smaller(from + SPAN, now) : now;
    survey->span_query =
        is_past ? arena_format(survey->arena, "&at=%s&seconds=60", moment_format(survey->at).text)
        : survey->at ? "&ago=1m&seconds=60"
                     : "";
    survey->selection = context->selection;
    context->selection.least_age = 0;
    survey->figures =
        (struct summary_figures){survey->arena,
                                 {.earlier = survey->at ? to - TREND_SPAN : 0, from, to},
                                 is_past,
                                 .has_titles = !exchange_is_part(context->exchange)};
    return true;
}

void summary_route_answer(struct route_context *context) {
    struct exchange *exchange = context->exchange;
    struct survey survey = {context, .arena = &exchange->work};
    if (!choose_span(&survey))
        return;
    if (exchange_is_method(exchange, "HEAD"))
        return (void)exchange_stream(exchange, NULL, 0);
    if ((survey.figures.is_past && !history_route_reaches(context, survey.at, SPAN)) ||
        !exchange_begin_turn(exchange, context->name) ||
        !(survey.index = overview_take(context, 1)))
        return;
    routes_choose_lasting_main(context);
    survey.summary.heading = describe_heading(&survey);
    survey.figures.request.wants_proportional =
        !survey.figures.is_past && survey.index->process_count > 1;
    summary_figures_gather(&survey.figures, survey.selection);

    struct index_findings findings = index_findings_list(&survey.arena->allocator, survey.index);
    add_findings(&survey, &findings, false);
    add_lost(&survey);
    add_runtime_locks(&survey);
    add_leaks(&survey);
    add_findings(&survey, &findings, true);
    if (survey.figures.is_past && survey.summary.findings[0].text)
        summary_add_note(&survey.summary, "The findings are as of now.", NULL);
    note_burst(&survey);
    note_what_is_off(&survey);
    add_caveats(&survey);

    add_cpu(&survey);
    int64_t heap = add_heap(&survey), lock_delay = add_locks(&survey);
    add_waiting(&survey);
    summary_figures_describe(&survey.figures, heap, lock_delay,
                             request_for(&survey, "processes", ""), &survey.summary);
    survey.summary.calm = describe_calm(&survey);
    summary_write(&exchange->body, &survey.summary);
}
