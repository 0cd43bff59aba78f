// The wall profile.
#include "shim/profiles/wall.h"

#include "shim/base/task.h"
#include "shim/profiles/wait.h"
#include "shim/report/kinds.h"

size_t wall_report_label(struct counters_label label, struct profile_label *labels, char *text) {
    unsigned char *kind = (unsigned char *)label.words + WALL_KIND_BYTE;
    labels[0] = (struct profile_label){"state", .text = wait_names[*kind].state};
    *kind = 0;
    return 1 + threads_report_label(label, labels + 1, text);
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
