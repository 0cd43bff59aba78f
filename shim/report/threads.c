// The goroutine and threadcreate profiles.
#include "shim/process/self.h"
#include "shim/profiles/roll_call.h"
#include "shim/profiles/threadcreate.h"
#include "shim/report/builder.h"
#include "shim/report/kinds.h"

void threads_report_fill(struct profile *profile, const struct report_request *request) {
    struct roll_call roll = roll_call_take(request->arena);
    struct builder builder = {.arena = request->arena, .profile = profile};
    size_t stackless = 0, deadlocked = 0;
    for (const struct roll_call_entry *entry = roll.entries; entry < roll.entries + roll.count;
         entry++) {
        const struct glimpse *glimpse = &entry->glimpse;
        struct profile_label name = {"thread", .text = glimpse->name};
        builder_add(&builder, glimpse->frames, glimpse->depth,
                    &(struct profile_sample){
                        .values = {1}, .labels = &name, .label_count = glimpse->name[0] != '\0'});
        stackless += glimpse->frames[0] == FRAME_NO_STACK;
        deadlocked += entry->is_deadlocked;
    }
    if (!roll.is_complete)
        profile_add_comment(profile, "/proc can't be read: threads that libc started are missing.");
    if (stackless)
        profile_add_comment(profile,
                            "%zu threads have no stack: they did not answer in time, or wait where "
                            "only a dumpable process can look.",
                            stackless);
    if (deadlocked)
        profile_add_comment(profile, "%zu threads are in a deadlock; debug=2 names them.",
                            deadlocked);
    builder_finish(&builder);
}

static bool describe_created(const struct tally_row *row, struct profile_sample *sample,
                             struct profile_label *labels, const void *unused) {
    (void)labels, (void)unused;
    sample->values[0] = row->values[0];
    return row->values[0] != 0 && (!row->stack || row->origin == self.identity);
}

void threads_report_fill_created(struct profile *profile, const struct report_request *request) {
    struct builder builder = {.arena = request->arena, .profile = profile};
    builder_add_tally(&builder, &threadcreate_tally, request, describe_created, NULL);
    builder_finish(&builder);
}
