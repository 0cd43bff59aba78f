// The wall profile.
#include "shim/profiles/threads/wall.h"

#include "shim/base/io/task.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/kinds/kinds.h"

// NOLINTNEXTLINE(readability-non-const-parameter): a kinds_label
size_t wall_report_label(struct counters_label label, struct profile_label *labels, char *text) {
    (void)text;
    struct wall_label read = wall_read_label(label);
    labels[0] = (struct profile_label){"state", .text = read.state};
    labels[1] = (struct profile_label){"thread", .text = read.thread};
    labels[2] = (struct profile_label){"file", .text = read.file};
    return read.file ? 3 : 2;
}

void wall_report_record(struct profile *profile, const struct report_request *request,
                        struct counters *table) {
    int64_t began = clock_now(), deadline = began + request->duration;
    if (cpu_report_choose_hz(profile, request))
        wall_record(request->arena, table, profile->period, deadline);
    else
        task_sleep(deadline);
    int64_t ended = clock_now(), period = profile->period;
    profile->duration_nanos = (ended < deadline ? ended : deadline) - began;
    for (uint32_t id = 0; (id = counters_next(table, id));) {
        struct counters_row *row = counters_get(table, id);
        row->values[COUNTERS_COUNT] = (row->values[COUNTERS_AMOUNT] + period / 2) / period;
    }
}
