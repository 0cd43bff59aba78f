// The goroutine and threadcreate profiles.
#include "shim/profiles/threads/all_coroutines.h"
#include "shim/profiles/threads/all_threads.h"
#include "shim/profiles/threads/threadcreate.h"
#include "shim/report/kinds/kinds.h"
#include "shim/runtimes/functions.h"

// A label is a thread's name and a NUL, or else 0 and the frame that has its name in a runtime.
// Either way one byte is spare, and that is set for a suspended coroutine.
static char *await_mark(struct counters_label *label) {
    char *bytes = (char *)label;
    return &bytes[bytes[0] ? sizeof *label - 1 : 1];
}

static struct counters_label make_label(const struct thread_snapshot *snapshot) {
    struct counters_label label = {{0, snapshot->runtime_name}};
    if (!snapshot->runtime_name)
        memcpy(&label, snapshot->name, sizeof label);
    return label;
}

size_t threads_report_state_label(struct counters_label label, struct profile_label *labels,
                                  char *text) {
    bool is_coroutine = *await_mark(&label);
    *await_mark(&label) = false;
    size_t count = threads_report_label(label, labels + is_coroutine, text);
    if (is_coroutine)
        labels[0] = (struct profile_label){"state", .text = "await"};
    return count + is_coroutine;
}

static void record_coroutines(struct profile *profile, struct arena *arena,
                              const struct all_threads *threads, struct counters *table) {
    const struct all_coroutines *all = all_coroutines_take(arena, 0);
    for (size_t i = 0; all && i < all->groups.count; i++) {
        const struct all_coroutines_entry *group = &all->groups.entries[i];
        const struct all_threads_entry *thread = all_threads_find(threads, group->thread);
        struct counters_label label =
            thread ? make_label(&thread->snapshot) : (struct counters_label){0};
        *await_mark(&label) = true;
        counters_record(table, group->stack, label, group->alike, 0);
    }
    for (size_t i = 0; all && all->notes[i]; i++)
        profile_add_comment(profile, "%s", all->notes[i]);
}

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
        counters_record(table, entry->snapshot.stack, make_label(&entry->snapshot), 1, 0);
        stackless += stacks_leaf(entry->snapshot.stack) == FRAME_NO_STACK;
        deadlocked += entry->is_deadlocked;
    }
    record_coroutines(profile, request->arena, &all, table);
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
