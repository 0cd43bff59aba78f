#include "shim/report/figures.h"

#include "shim/process/self.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/profiles/memory/heap.h"
#include "shim/report/history/timeline.h"
#include "shim/report/kinds/kinds.h"
#include "shim/report/memory/usage.h"
#include "shim/support/extremes.h"

// While the kernel divides pages, at about 10 ms for this much, the host's mmap calls wait.
#define LARGEST_DIVIDED (1024 * (int64_t)MIB)
// Growth before this age is a program's start-up.
#define SETTLED (5 * SECOND)

static int64_t to_figure(double value) {
    return (int64_t)lesser(greater(value, 0), (double)(INT64_MAX / 4));
}

// An interval that is partly inside counts in proportion.
static int64_t cpu_time_in(const struct history_point *points, size_t count, int64_t from,
                           int64_t to, bool only_unsampled) {
    double sum = 0;
    for (const struct history_point *end = points + 1; end < points + count; end++) {
        double inside = (double)smaller(end->time, to) - (double)larger(end[-1].time, from);
        if (inside > 0 && (!only_unsampled || history_was_off(end, HISTORY_CPU)))
            sum += ((double)end->cpu_time - (double)end[-1].cpu_time) * inside /
                   ((double)end->time - (double)end[-1].time);
    }
    return to_figure(sum);
}

static void add_levels(struct figures *figures, const struct history_point *points, size_t count,
                       const struct figures_request *request) {
    const struct history_point *last = points + 1, *first = last, *end = points + count;
    while (last + 1 < end && last->time < request->to)
        last++;
    while (first < last &&
           (first->time < request->earlier ||
            (!points->resident && (double)first->time - (double)points->time < SETTLED)))
        first++;
    figures->of[FIGURE_THREADS] = last->threads;
    figures->of[FIGURE_HEAP] = last->heap;
    figures->of[FIGURE_RESIDENT] = larger(last->resident, 0);
    if (first->resident > 0) {
        figures->of[FIGURE_GROWTH] = to_figure((double)last->resident - (double)first->resident);
        figures->of[FIGURE_GROWTH_SPAN] = to_figure((double)last->time - (double)first->time);
    }
}

static struct figures find(const struct history_point *points, size_t count,
                           const struct figures_request *request, bool has_exited) {
    struct figures figures = {0};
    if (count < 2 || points->time > request->to)
        return figures;
    figures.of[FIGURE_AGE] = to_figure((double)request->to - (double)points->time);
    figures.of[FIGURE_CPU] = cpu_time_in(points, count, request->from, request->to, false);
    figures.of[FIGURE_EARLIER_CPU] =
        cpu_time_in(points, count, request->earlier, request->from, false);
    figures.of[FIGURE_UNSAMPLED_CPU] = cpu_time_in(points, count, request->from, request->to, true);
    int64_t end = larger(request->to, 0);
    for (size_t i = FIGURE_SLICES; i < FIGURES; i++, end -= FIGURES_SLICE)
        figures.of[i] = cpu_time_in(points, count, end - FIGURES_SLICE, end, false);
    if (!has_exited || points[count - 1].time >= request->to)
        add_levels(&figures, points, count, request);
    return figures;
}

struct figures figures_of_points(const struct history_point *points, size_t count,
                                 const struct figures_request *request) {
    return find(points, count, request, true);
}

struct figures figures_take(const struct figures_request *request) {
    timeline_catch_up();
    const struct history *history = history_get();
    const struct history_point ends[] = {{.time = self.started},
                                         {clock_now(), sampling_host_time(), threads_report_count(),
                                          .resident = usage_resident(), .heap = heap_live_bytes(),
                                          .off_tables = 1 << HISTORY_CPU}};
    struct figures figures = history->count > 1
                                 ? find(history->points, history->count, request, false)
                                 : find(ends, COUNT_OF(ends), request, false);
    // The last point may be a little older than the request.
    if (history->count > 1 && history->points[history->count - 1].time < request->to) {
        figures.of[FIGURE_THREADS] = ends[1].threads;
        figures.of[FIGURE_RESIDENT] = ends[1].resident;
    }
    int64_t resident = figures.of[FIGURE_RESIDENT];
    if (request->wants_proportional && resident &&
        (resident > LARGEST_DIVIDED || !(figures.of[FIGURE_PROPORTIONAL] = usage_proportional())))
        figures.of[FIGURE_SHARED] = larger(resident - usage_anonymous(), 0);
    return figures;
}

// It must be half as much again, and more by a quarter of a core.
static bool stands_out(int64_t slice, int64_t time, int64_t span) {
    double usual = (double)time / (double)span;
    return (double)slice / FIGURES_SLICE >= greater(1.5 * usual, usual + 0.25);
}

struct figures_peaks figures_find_peaks(const struct figures *figures, int64_t span) {
    const int64_t *slices = &figures->of[FIGURE_SLICES];
    int64_t used = figures->of[FIGURE_CPU], rest = span - FIGURES_SLICE, most = 0;
    struct figures_peaks peaks = {.has_surge = rest >= FIGURES_SLICE &&
                                               stands_out(slices[0], used - slices[0], rest)};
    // The first slice of a program's life is its start-up.
    for (int64_t i = span / FIGURES_SLICE;
         i < FIGURES_SLICE_COUNT && (i + 2) * FIGURES_SLICE <= figures->of[FIGURE_AGE]; i++) {
        if (slices[i] > most && stands_out(slices[i], used, span)) {
            most = slices[i];
            peaks.burst_ago = (i + 1) * FIGURES_SLICE;
        }
    }
    return peaks;
}
