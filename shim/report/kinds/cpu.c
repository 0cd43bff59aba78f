// The CPU profile.
#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/process/preflight.h"
#include "shim/profiles/cpu/perf.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/report/kinds/kinds.h"

#include <inttypes.h>

// Returns the time that the table holds.
static int64_t admit_unsampled_time(struct profile *profile, struct counters *table,
                                    size_t untimed) {
    int64_t total = 0, unsampled = 0;
    for (uint32_t id = 0; (id = counters_next(table, id));) {
        const struct counters_row *row = counters_get(table, id);
        total += row->values[COUNTERS_AMOUNT];
        unsampled +=
            stacks_leaf(row->stack) == FRAME_NOT_SAMPLED ? row->values[COUNTERS_AMOUNT] : 0;
    }
    // A filter that forbids timers has a caveat of its own.
    if (untimed && !preflight_forbidden_call(CALL_FOR_TIMERS))
        profile_add_comment(
            profile,
            "%zu threads are without a timer, so their time is under %s: the limit on queued "
            "signals (ulimit -i) or on memory is too low, or the program uses our signal.",
            untimed, frame_made_up_name(FRAME_NOT_SAMPLED));
    else if (!untimed && totals_are_apart(unsampled, total, TOTALS_NOTABLE_TIME))
        profile_add_comment(profile,
                            "%" PRId64 " ms of CPU time is under %s: threads ran too briefly, were "
                            "starting or ending, or had our signal blocked.",
                            unsampled / MILLISECOND, frame_made_up_name(FRAME_NOT_SAMPLED));
    return total;
}

static void admit_low_rate(struct profile *profile) {
    int64_t tick = clock_tick();
    const char *obstacle = profile->period < tick ? perf_obstacle() : NULL;
    size_t unserved = profile->period < tick ? perf_unserved(PERF_CLOCK) : 0;
    if (obstacle)
        profile_add_comment(profile,
                            "Only %" PRId64 " samples a second were taken, each counted several "
                            "times. A higher rate needs perf events, but %s.",
                            SECOND / tick, obstacle);
    else if (unserved)
        profile_add_comment(profile,
                            "%zu threads gave only %" PRId64 " samples a second: there are too "
                            "many for perf events, or ulimit -i or -n is too low.",
                            unserved, SECOND / tick);
}

int64_t cpu_report_choose_hz(struct profile *profile, const struct report_request *request) {
    int64_t hz = request->hz ? request->hz : settings.cpu_hz;
    if (hz == 0)
        profile_add_comment(profile,
                            "Sampling is off (PPROF_CPU_HZ is 0). Give hz to sample anyway.");
    else
        profile->period = SECOND / hz;
    return hz;
}

// If our thread is late to end a recording, the duration says so, and the total is true to that.
void cpu_report_record(struct profile *profile, const struct report_request *request,
                       struct counters *table) {
    int64_t began = clock_now(), deadline = began + request->duration;
    struct totals_span span = {.from = totals_read_time(), .is_read = true};
    int64_t origin = !request->since_start ? SAMPLING_NOW
                     : request->cpu_mark   ? *request->cpu_mark
                                           : 0;
    struct sampler_recording *recording = NULL;
    if (cpu_report_choose_hz(profile, request) &&
        !(recording = sampling_begin(table, profile->period, origin)))
        profile_add_comment(profile, "Too many profiles are being recorded at once.");
    if (recording)
        sampling_sleep(deadline);
    else
        task_sleep(deadline);
    profile->duration_nanos = clock_now() - began;
    if (!recording)
        return;

    span.to = totals_read_time();
    size_t untimed = sampling_untimed();
    admit_low_rate(profile);
    int64_t reached = sampling_end(recording);
    if (request->cpu_mark)
        *request->cpu_mark = reached;
    int64_t shown = admit_unsampled_time(profile, table, untimed);
    if (request->span)
        *request->span = span;
    else
        totals_admit_time(profile, shown, totals_time_in(span).own, 0);
}
