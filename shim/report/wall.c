// The wall profile.
#include "shim/profiles/wall.h"

#include "shim/base/task.h"
#include "shim/profiles/wait.h"
#include "shim/report/builder.h"
#include "shim/report/kinds.h"

static bool describe(const struct tally_row *row, struct profile_sample *sample,
                     struct profile_label *labels, const void *context) {
    const struct builder *builder = context;
    const char *label = (const char *)row->label.words;
    int64_t period = builder->profile->period;
    sample->values[0] = (row->values[0] + period / 2) / period;
    sample->values[1] = row->values[0];
    labels[sample->label_count++] = (struct profile_label){
        "state", .text = wait_names[(unsigned char)label[WALL_KIND_BYTE]].state};
    if (label[0])
        labels[sample->label_count++] = (struct profile_label){
            "thread", .text = arena_format(builder->arena, "%.*s", WALL_KIND_BYTE, label)};
    return row->values[0] != 0;
}

void wall_report_fill(struct profile *profile, const struct report_request *request) {
    int64_t began = clock_now(), deadline = began + request->duration;
    struct tally tally = TALLY_OF(1);
    tally.pool.heritage = PAGES_NOT_INHERITED;
    if (cpu_report_choose_hz(profile, request))
        wall_record(request->arena, &tally, profile->period, deadline);
    else
        task_sleep(deadline);
    int64_t ended = clock_now();
    profile->duration_nanos = (ended < deadline ? ended : deadline) - began;
    struct builder builder = {.arena = request->arena, .profile = profile};
    builder_add_tally(&builder, &tally, request, describe, &builder);
    builder_finish(&builder);
    tally_release(&tally);
}
