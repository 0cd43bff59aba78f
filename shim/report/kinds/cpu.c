// The CPU profile.
#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/cpu/perf.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/report/kinds/kinds.h"

#include <inttypes.h>

// What is missing is mentioned from this share of the process's CPU time, and this many periods.
enum { NOTABLE_SHARE = 20, NOTABLE_PERIODS = 10 };

static int64_t host_cpu_time(void) {
    return clock_cpu(CLOCK_PROCESS_CPUTIME_ID) - server_thread_cpu_time();
}

static bool is_notable(int64_t time, int64_t used, int64_t period) {
    return time > used / NOTABLE_SHARE && time > NOTABLE_PERIODS * period;
}

static void admit_missing_time(struct profile *profile, struct counters *table, int64_t used,
                               size_t untimed) {
    int64_t period = profile->period, counted = 0, unsampled = 0;
    for (uint32_t id = 0; (id = counters_next(table, id));) {
        const struct counters_row *row = counters_get(table, id);
        counted += row->values[COUNTERS_AMOUNT];
        unsampled +=
            stacks_leaf(row->stack) == FRAME_NOT_SAMPLED ? row->values[COUNTERS_AMOUNT] : 0;
    }
    if (untimed)
        profile_add_comment(
            profile,
            "%zu threads are without a timer, and are not sampled: the limit on "
            "queued signals (ulimit -i) or on memory is too low, or the program uses our signal.",
            untimed);
    if (is_notable(unsampled, used, period))
        profile_add_comment(profile,
                            "%" PRId64 " ms of CPU time is under %s: those threads had no timer, "
                            "had our signal blocked, or ran too briefly.",
                            unsampled / MILLISECOND, frame_made_up_name(FRAME_NOT_SAMPLED));
    if (is_notable(used - counted, used, period))
        profile_add_comment(profile,
                            "%" PRId64 " ms of the process's %" PRId64
                            " ms of CPU time is missing: "
                            "it was spent starting and ending threads, or in threads not sampled.",
                            (used - counted) / MILLISECOND, used / MILLISECOND);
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

void cpu_report_record(struct profile *profile, const struct report_request *request,
                       struct counters *table) {
    int64_t began = clock_now(), deadline = began + request->duration;
    int64_t used_before = request->since_start ? 0 : host_cpu_time();
    if (request->since_start && request->cpu_mark)
        used_before = *request->cpu_mark;
    struct sampler_recording *recording = NULL;
    if (cpu_report_choose_hz(profile, request) &&
        !(recording = sampling_begin(table, profile->period, deadline, request->since_start)))
        profile_add_comment(profile, "Too many profiles are being recorded at once.");
    if (recording)
        sampling_sleep(deadline);
    else
        task_sleep(deadline);
    int64_t ended = clock_now(), used = host_cpu_time() - used_before;
    profile->duration_nanos = (ended < deadline ? ended : deadline) - began;
    if (request->cpu_mark)
        *request->cpu_mark = used_before + used;

    if (recording) {
        size_t untimed = sampling_untimed();
        admit_low_rate(profile);
        sampling_end(recording);
        admit_missing_time(profile, table, used, untimed);
    }
}
