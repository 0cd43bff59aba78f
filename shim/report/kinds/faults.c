// The profile of page faults.
#include "shim/base/clock.h"
#include "shim/base/io/file.h"
#include "shim/base/io/task.h"
#include "shim/profiles/cpu/perf.h"
#include "shim/profiles/cpu/sampling.h"
#include "shim/report/kinds/kinds.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// What is missing is mentioned from this share of the process's faults, and this many periods.
enum { NOTABLE_SHARE = 20, NOTABLE_PERIODS = 10 };

// The minor and major faults in a stat file, or 0.
static int64_t read_faults(const char *path) {
    enum { MINOR_FIELD = 8, MAJOR_FIELD = 10 }; // after the name
    char text[512];
    const char *next = file_read_text(path, text, sizeof text) ? strrchr(text, ')') : NULL;
    int64_t faults = 0;
    for (int field = 1; field <= MAJOR_FIELD && next && (next = strchr(next + 1, ' ')); field++)
        faults += field == MINOR_FIELD || field == MAJOR_FIELD ? strtoll(next, NULL, 10) : 0;
    return faults;
}

static int64_t host_faults(void) {
    return read_faults("/proc/self/stat") - read_faults(file_of_thread("stat").path);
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
    int64_t ended = clock_now(), taken = host_faults() - before, missing = taken;
    profile->duration_nanos = (ended < deadline ? ended : deadline) - began;
    for (uint32_t id = 0; (id = counters_next(table, id));)
        missing -= counters_get(table, id)->values[COUNTERS_AMOUNT];
    if (unserved)
        profile_add_comment(profile,
                            "%zu threads are not sampled: there are too many, or the limit on "
                            "queued signals (ulimit -i) or on files (ulimit -n) is too low.",
                            unserved);
    if (missing > taken / NOTABLE_SHARE && missing > NOTABLE_PERIODS * profile->period)
        profile_add_comment(profile,
                            "%" PRId64 " of the process's %" PRId64 " faults are missing: they "
                            "were taken inside system calls, or by threads that are not sampled.",
                            missing, taken);
}
