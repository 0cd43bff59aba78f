// The goroutine and threadcreate profiles.
#include "shim/profiles/threads/all_threads.h"
#include "shim/profiles/threads/threadcreate.h"
#include "shim/report/kinds/kinds.h"
#include "shim/runtimes/functions.h"

size_t threads_report_label(struct counters_label label, struct profile_label *labels, char *text) {
    memcpy(text, &label, sizeof label);
    text[sizeof label] = '\0';
    if (label.words[0] == 0)
        functions_copy_name(label.words[1], text, sizeof((struct thread_snapshot *)NULL)->name);
    labels[0] = (struct profile_label){"thread", .text = text};
    return text[0] != '\0';
}

// A delta records into the same table twice, so what the last time left is cleared.
void threads_report_record(struct profile *profile, const struct report_request *request,
                           struct counters *table) {
    struct all_threads all = all_threads_take(request->arena);
    for (uint32_t id = 0; (id = counters_next(table, id));)
        counters_get(table, id)->values[COUNTERS_COUNT] = 0;
    size_t stackless = 0, deadlocked = 0;
    for (const struct all_threads_entry *entry = all.entries; entry < all.entries + all.count;
         entry++) {
        struct counters_label name = {{0, entry->snapshot.runtime_name}};
        if (!entry->snapshot.runtime_name)
            memcpy(&name, entry->snapshot.name, sizeof name);
        counters_record(table, entry->snapshot.stack, name, 1, 0);
        stackless += stacks_leaf(entry->snapshot.stack) == FRAME_NO_STACK;
        deadlocked += entry->is_deadlocked;
    }
    if (stackless)
        profile_add_comment(profile,
                            "%zu threads have no stack: they did not answer in time, or wait where "
                            "only a dumpable process can look.",
                            stackless);
    if (deadlocked)
        profile_add_comment(profile, "%zu threads are in a deadlock; debug=2 names them.",
                            deadlocked);
}

int64_t threads_report_count(void) {
    int64_t count = 0;
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        count += thread->state >= THREAD_STARTED;
    return count;
}

// A forked child shows only the threads that it has created itself.
void threads_report_read_created(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    values[0] = counters_is_own(row) ? row->values[COUNTERS_COUNT] : 0;
}

int64_t threads_report_count_created(void) {
    int64_t count = 0;
    for (uint32_t id = 0; (id = counters_next(&threadcreate_counters, id));) {
        int64_t values[SNAPSHOT_VALUES];
        threads_report_read_created(counters_get(&threadcreate_counters, id), values);
        count += values[0];
    }
    return count;
}
