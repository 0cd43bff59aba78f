// The profile of page faults.
#include "shim/base/clock.h"
#include "shim/base/io/task.h"
#include "shim/profiles/cpu/perf.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/report/kinds/kinds.h"

#include <inttypes.h>
#include <sys/resource.h>

// Fewer missing faults than this are not worth a comment.
enum { NOTABLE_FAULTS = 10 * SAMPLER_FAULTS_PERIOD };

static int64_t host_faults(void) {
    struct rusage all = {0}, own = {0};
    KERNEL(getrusage, RUSAGE_SELF, &all);
    KERNEL(getrusage, RUSAGE_THREAD, &own);
    return all.ru_minflt + all.ru_majflt - own.ru_minflt - own.ru_majflt;
}

void faults_report_record(struct profile *profile, const struct report_request *request,
                          struct counters *table) {
    int64_t began = clock_now(), deadline = began + request->duration, before = host_faults();
    const char *obstacle = perf_obstacle();
    profile->period = SAMPLER_FAULTS_PERIOD;
    struct sampler_recording *recording = obstacle ? NULL : sampling_begin_faults(table);
    if (!recording)
        return profile_add_comment(profile, "Page faults can't be sampled: %s.",
                                   obstacle ? obstacle : "too many profiles are being recorded");
    task_sleep(deadline);
    size_t unserved = perf_unserved(PERF_FAULTS);
    sampling_end_faults(recording);
    int64_t taken = host_faults() - before, missing = taken;
    profile->duration_nanos = clock_now() - began;
    for (uint32_t id = 0; (id = counters_next(table, id));)
        missing -= counters_get(table, id)->values[COUNTERS_AMOUNT];
    if (totals_are_apart(missing, taken, NOTABLE_FAULTS))
        profile_add_comment(
            profile,
            "%" PRId64 " of the process's %" PRId64 " faults are missing: they "
            "were taken inside system calls, or by threads that %s.",
            missing, taken,
            unserved
                ? "have no perf event, as when there are too many, or ulimit -i or -n is too low"
                : "took too few to be sampled");
}
