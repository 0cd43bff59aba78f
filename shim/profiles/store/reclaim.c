#include "shim/profiles/store/reclaim.h"

#include "shim/base/io/task.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/memory/live.h"
#include "shim/profiles/store/cursor.h"
#include "shim/profiles/store/rank.h"
#include "shim/runtimes/functions.h"
#include "shim/stack/unwind.h"

// A pass over the largest tables takes about 20 ms.
#define REPEAT_INTERVAL (10 * SECOND)

static SERVER_STATE bool is_repeating, has_large_table;

static struct rank_row measure(const struct counters *table, const struct counters_row *row) {
    int64_t values[SNAPSHOT_VALUES] = {0};
    snapshot_read_plainly(row, values);
    return rank_row(values, table->peak_of ? table->peak_of(row) : 0,
                    (uint32_t)(table->births - row->last_used));
}

// The idle row after `id`, or 0.
static uint32_t next_idle(struct counters *table, uint32_t id) {
    while ((id = slots_next(&table->rows, id)) && !slots_is_idle(&counters_get(table, id)->slot))
        ;
    return id;
}

// False if the table may keep all of its idle rows. Otherwise it keeps four fifths of its limit.
static bool rank_idle_rows(struct counters *table, struct rank *rank, struct rank_cutoff *cutoff) {
    uint32_t idle = 0;
    for (uint32_t id = 0; (id = next_idle(table, id)); idle++)
        rank_add_up(rank, measure(table, counters_get(table, id)));
    if (idle <= table->idle_limit)
        return false;
    for (uint32_t id = 0; (id = next_idle(table, id));)
        rank_count(cutoff, rank_score(rank, measure(table, counters_get(table, id))));
    rank_set_limit(cutoff, (size_t)table->idle_limit / 5 * 4);
    return true;
}

static void reclaim_rows(struct counters *table) {
    struct rank rank = {0};
    struct rank_cutoff cutoff = {0};
    uint32_t before = table->rows.count;
    bool is_crowded = before > table->idle_limit && rank_idle_rows(table, &rank, &cutoff);
    bool has_expired_modules = modules_any_expired();
    for (uint32_t id = 0, into; (id = next_idle(table, id));) {
        const struct counters_row *row = counters_get(table, id);
        bool is_empty = row->values[COUNTERS_COUNT] == 0 && row->values[COUNTERS_AMOUNT] == 0;
        bool is_minor = is_empty || (is_crowded &&
                                     !rank_keeps(&cutoff, rank_score(&rank, measure(table, row))));
        if (((is_minor && !cursor_any_wants(table, id)) ||
             (has_expired_modules && stacks_has_module(row->stack, modules_is_expired))) &&
            (into = counters_reclaim(table, id)))
            cursor_note_reclaimed(table, id, into);
    }
    if (table->rows.count != before)
        slots_trim(&table->rows);
    high_water_reset(&table->mark, table->rows.count);
    has_large_table |= table->rows.count > 2 * table->idle_limit;
}

static void keep_module(frame of) {
    modules_keep(frame_module_id(of));
}

static void keep_labels(struct counters *table) {
    for (uint32_t id = 0; (id = slots_next(&table->rows, id));) {
        functions_keep(counters_get(table, id)->label.words[0]);
        functions_keep(counters_get(table, id)->label.words[1]);
    }
}

// The names of threads and files in labels are stored in the same table as a runtime's functions.
static void reclaim_functions(void) {
    stacks_each_frame(functions_keep);
    counters_each_table(keep_labels);
    for (const struct thread *thread = threads_first(); thread; thread = thread->next)
        functions_keep(thread->runtime_name);
    // A pass visits every stack, so a process with many of them makes fewer passes.
    functions_reclaim((uint32_t)stacks_node_count() / 128);
}

void reclaim_once(void) {
    live_grow_filter();
    threads_reclaim();
    modules_expire();

    has_large_table = false;
    snapshot_each_open_row(counters_hold);
    counters_each_table(reclaim_rows);
    snapshot_each_open_row(counters_release);
    stacks_reclaim();
    if (functions_exist())
        reclaim_functions();

    if (modules_any_expired()) {
        stacks_each_frame(keep_module);
        modules_reclaim(unwind_forget);
    }
}

static void repeat(void *unused) {
    (void)unused;
    while (has_large_table && task_sleep(clock_now() + REPEAT_INTERVAL))
        reclaim_once();
    is_repeating = false;
}

void reclaim_job(void) {
    reclaim_once();
    if (has_large_table && !is_repeating)
        is_repeating = task_start_small(repeat, NULL);
}
