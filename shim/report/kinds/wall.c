// The wall profile.
#include "shim/profiles/threads/wall.h"

#include "shim/base/io/task.h"
#include "shim/report/kinds/kinds.h"
#include "shim/report/waits/idle_stacks.h"
#include "shim/runtimes/runtimes.h"

size_t wall_report_label(struct counters_label label, struct profile_label *labels, char *text) {
    struct wall_label read = wall_read_label(label, text, KINDS_LABEL_TEXT_SIZE);
    const struct profile_label all[] = {{"state", .text = read.state},
                                        {"thread", .text = read.thread},
                                        {"file", .text = read.file},
                                        idle_stacks_label(read.idle)};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].text)
            labels[count++] = all[i];
    return count;
}

void wall_report_annotate(struct profile *profile) {
    struct coroutine_caveats caveats = runtimes_coroutine_caveats(true);
    for (size_t i = 0; i < caveats.count; i++)
        profile_add_comment(profile, "%s", caveats.sentences[i]);
}

void wall_report_record(struct profile *profile, const struct report_request *request,
                        struct counters *table) {
    int64_t began = clock_now(), deadline = began + request->duration;
    if (cpu_report_choose_hz(profile, request))
        wall_record(request->arena, table, profile->period, deadline);
    else
        task_sleep(deadline);
    int64_t ended = clock_now();
    profile->duration_nanos = (ended < deadline ? ended : deadline) - began;
}
