#include "shim/server/routes/summary_figures.h"

#include "encoder/amount.h"
#include "shim/base/config/moment.h"
#include "shim/base/config/settings.h"
#include "shim/support/extremes.h"
#include "shim/support/sort.h"

#include <inttypes.h>
#include <string.h>

// A trend is worth a word from these sizes.
#define LEAST_GROWTH (16 * (int64_t)MIB)
#define LEAST_EARLIER (10 * SECOND)
enum { GROWTH_PART = 20, CPU_CHANGE_FACTOR = 2, LEAST_CPU_CHANGE_PERCENT = 10 };

// Where the history lacks this part of the CPU time, a recording says more.
enum { UNSAMPLED_PART = 4 };

enum { LISTED = 4 };
// In a group with less memory, CPU time counts for more.
#define SMALL_GROUP (256 * (int64_t)MIB)

static void add_process(struct summary_figures *figures, const struct answer *answer) {
    struct question_fields fields = {.bytes = &answer->bytes};
    struct summary_process *process = &figures->processes[figures->count++];
    int64_t *own = process->figures.of, *total = figures->total.of;
    for (enum figure i = 0; i < FIGURES; i++) {
        own[i] = question_next_figure(&fields);
        total[i] = i == FIGURE_AGE || i == FIGURE_SHARED ? larger(total[i], own[i])
                                                         : profile_sum(total[i], own[i]);
    }
    const char *title = question_next_text(&fields);
    process->info = &answer->info;
    // The program's directory would push its arguments out of the table.
    const char *slash = *title == '/' ? memrchr(title, '/', strcspn(title, " ")) : NULL;
    process->title = !figures->has_titles || !*title ? answer->info.name
                     : slash                         ? slash + 1
                                                     : title;
    figures->living += own[FIGURE_THREADS] > 0;
    figures->memory = profile_sum(figures->memory, own[FIGURE_PROPORTIONAL]
                                                       ? own[FIGURE_PROPORTIONAL]
                                                       : own[FIGURE_RESIDENT] - own[FIGURE_SHARED]);
    figures->least_memory = larger(figures->least_memory, own[FIGURE_RESIDENT]);
}

void summary_figures_gather(struct summary_figures *figures, struct selection selection) {
    struct gathering gathering = {figures->arena, selection, .question.topic = QUESTION_FIGURES,
                                  .details = &figures->request,
                                  .details_size = sizeof figures->request};
    gather(&gathering);
    figures->processes = ARENA_NEW(figures->arena, struct summary_process, gathering.count + 1);
    for (size_t i = 0; figures->processes && i < gathering.count; i++, task_pace())
        if (!gathering.answers[i].failure)
            add_process(figures, &gathering.answers[i]);
    figures->memory = profile_sum(figures->memory, figures->total.of[FIGURE_SHARED]);
    figures->span = larger(
        smaller(figures->total.of[FIGURE_AGE], figures->request.to - figures->request.from), 1);
    figures->least_memory = figures->total.of[FIGURE_SHARED]
                                ? smaller(figures->least_memory, figures->memory)
                                : figures->memory;
    if (!figures->is_past)
        figures->peaks = figures_find_peaks(&figures->total, figures->span);
    figures->lacks_samples =
        figures->total.of[FIGURE_UNSAMPLED_CPU] > figures->total.of[FIGURE_CPU] / UNSAMPLED_PART;
}

static double percent(int64_t part, int64_t whole) {
    return 100 * (double)part / (double)larger(whole, 1);
}

static const char *bytes(struct arena *arena, int64_t size) {
    return arena_format(arena, "%s", amount_format(size, "bytes").text);
}

static const char *cores(struct arena *arena, double share) {
    return share >= 150 ? arena_format(arena, "%.1f cores", share / 100)
                        : arena_format(arena, "%.*f%% of a core", share < 9.95, share);
}

static const char *describe_span(const struct summary_figures *figures) {
    if (figures->span >= figures->total.of[FIGURE_AGE] && !settings.history)
        return "since the start";
    return arena_format(figures->arena, figures->is_past ? "in those %s" : "in the last %s",
                        moment_format_span(figures->span).text);
}

static const char *describe_cpu(const struct summary_figures *figures) {
    struct arena *arena = figures->arena;
    const int64_t *total = figures->total.of;
    int64_t earlier =
        smaller(total[FIGURE_AGE], figures->request.to - figures->request.earlier) - figures->span;
    double now = percent(total[FIGURE_CPU], figures->span);
    double then = percent(total[FIGURE_EARLIER_CPU], earlier);
    double most = greater(now, then), least = lesser(now, then);
    const char *text = arena_format(arena, "%s %s", cores(arena, now), describe_span(figures));
    if (figures->peaks.has_surge)
        return arena_format(arena, "%s, rising to %s in the last %s", text,
                            cores(arena, percent(total[FIGURE_SLICES], FIGURES_SLICE)),
                            moment_format_span(FIGURES_SLICE).text);
    if (earlier < LEAST_EARLIER || most < CPU_CHANGE_FACTOR * least ||
        most - least < LEAST_CPU_CHANGE_PERCENT)
        return text;
    return arena_format(arena, "%s, %s from %s in the %s before", text, now > then ? "up" : "down",
                        cores(arena, then), moment_format_span(earlier).text);
}

// Growth is not added up: a page that several processes come to share would count in each.
static const char *describe_growth(const struct summary_figures *figures) {
    const struct summary_process *most = figures->processes;
    for (size_t i = 1; i < figures->count; i++)
        if (figures->processes[i].figures.of[FIGURE_GROWTH] > most->figures.of[FIGURE_GROWTH])
            most = &figures->processes[i];
    const int64_t *own = most->figures.of;
    if (own[FIGURE_GROWTH] < larger(LEAST_GROWTH, own[FIGURE_RESIDENT] / GROWTH_PART))
        return "";
    return arena_format(
        figures->arena, "%s by %s in %s",
        figures->living > 1
            ? arena_format(figures->arena, "; pid %" PRId64 " grew most,", most->info->pid)
            : ", up",
        bytes(figures->arena, own[FIGURE_GROWTH]),
        moment_format_span(own[FIGURE_GROWTH_SPAN]).text);
}

static const char *describe_memory(const struct summary_figures *figures) {
    if (!figures->memory)
        return "unknown: /proc can't be read";
    if (figures->living > 1 && figures->least_memory < figures->memory)
        return arena_format(figures->arena, "%s to %s resident, as pages may be shared%s",
                            bytes(figures->arena, figures->least_memory),
                            bytes(figures->arena, figures->memory), describe_growth(figures));
    const char *how = figures->living <= 1 ? ""
                      : figures->is_past   ? " at most, with shared pages repeated"
                                           : ", counting shared pages once";
    return arena_format(figures->arena, "%s resident%s%s", bytes(figures->arena, figures->memory),
                        how, describe_growth(figures));
}

static const char *describe_delay(const struct summary_figures *figures, int64_t delay) {
    if (delay < MILLISECOND)
        return delay < 0 ? "" : ", with no lock delay to speak of";
    return arena_format(figures->arena, ", with %s of lock delay %s",
                        amount_format(delay, "ns").text, describe_span(figures));
}

// A process's parts of a core or of the group's CPU time, and of the memory, count alike.
static double weigh(const struct summary_figures *figures, const struct summary_process *process) {
    const int64_t *own = process->figures.of;
    return percent(own[FIGURE_CPU], larger(figures->total.of[FIGURE_CPU], figures->span / 10)) +
           percent(own[FIGURE_PROPORTIONAL] ? own[FIGURE_PROPORTIONAL] : own[FIGURE_RESIDENT],
                   larger(figures->memory, SMALL_GROUP));
}

static int larger_first(const void *left, const void *right, void *figures) {
    return SORT_ORDER(weigh(figures, right), weigh(figures, left));
}

static void list_processes(struct summary_figures *figures, const char *more,
                           struct summary *summary) {
    static const char *const headings[] = {"Largest processes", "CPU", "Resident", "Heap",
                                           "Threads"};
    struct arena *arena = figures->arena;
    sort(&arena->allocator, figures->processes, figures->count, sizeof *figures->processes,
         larger_first, figures);
    memcpy(summary->table[0], headings, sizeof headings);
    for (size_t i = 0; i < figures->count && i < LISTED; i++) {
        const struct summary_process *process = &figures->processes[i];
        const int64_t *own = process->figures.of;
        const char **cells = summary->table[i + 1];
        cells[0] = arena_format(arena, "%" PRId64 " %s", process->info->pid, process->title);
        cells[1] = arena_format(arena, "%.0f%%", percent(own[FIGURE_CPU], figures->span));
        cells[2] = "exited";
        if (own[FIGURE_THREADS]) {
            cells[2] = own[FIGURE_RESIDENT] ? bytes(arena, own[FIGURE_RESIDENT]) : "unknown";
            cells[3] = bytes(arena, own[FIGURE_HEAP]);
            cells[4] = arena_format(arena, "%" PRId64, own[FIGURE_THREADS]);
        }
    }
    if (figures->count > LISTED)
        summary->table_end = (struct summary_item){
            arena_format(arena, "and %zu more", figures->count - LISTED), more};
}

void summary_figures_describe(struct summary_figures *figures, int64_t heap, int64_t lock_delay,
                              const char *more, struct summary *summary) {
    struct arena *arena = figures->arena;
    if (figures->count == 0)
        return;
    struct summary_figure *next = summary->figures;
    *next++ = (struct summary_figure){"CPU", describe_cpu(figures)};
    if (figures->living) {
        *next++ = (struct summary_figure){"Memory", describe_memory(figures)};
        *next++ = (struct summary_figure){
            "Heap", heap < 0 ? "not recorded"
                    : heap   ? arena_format(arena, "about %s in use", bytes(arena, heap))
                             : "no live samples"};
    }
    *next = (struct summary_figure){"Threads", arena_format(arena, "%" PRId64 "%s",
                                                            figures->total.of[FIGURE_THREADS],
                                                            describe_delay(figures, lock_delay))};
    if (figures->count > 1)
        list_processes(figures, more, summary);
}
