#include "shim/profiles/store/reclaim.h"

#include "shim/base/io/task.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/memory/live.h"
#include "shim/profiles/store/snapshot.h"
#include "shim/report/history/history.h"
#include "shim/runtimes/functions.h"
#include "shim/stack/unwind.h"

// A table with too many idle rows keeps about this many by each of three measures.
enum measure { BY_AMOUNT, BY_RECENCY, BY_PEAK, MEASURES };
static const uint32_t kept_by[MEASURES] = {8 << 10, 4 << 10, 8 << 10};

// Rows are compared by grade, which needs no sorting: there are eight for each power of two.
enum { GRADE_BITS = 3, GRADES = 64 << GRADE_BITS };

// A pass over the largest tables takes about 20 ms.
#define REPEAT_INTERVAL (10 * SECOND)

static SERVER_STATE bool is_repeating, has_large_table;

static unsigned grade_of(uint64_t value) {
    if (value < 1U << GRADE_BITS)
        return (unsigned)value;
    unsigned shift = 63 - GRADE_BITS - (unsigned)__builtin_clzll(value);
    return (shift << GRADE_BITS) + (unsigned)(value >> shift);
}

// Higher is more worth keeping, and 0 is no reason to keep it.
static void grade_row(const struct counters *table, const struct counters_row *row,
                      unsigned grades[MEASURES]) {
    int64_t amount = row->values[COUNTERS_AMOUNT];
    grades[BY_AMOUNT] = grade_of((uint64_t)(amount ? amount : row->values[COUNTERS_COUNT]));
    grades[BY_RECENCY] = GRADES - 1 - grade_of((uint32_t)(table->births - row->last_used));
    grades[BY_PEAK] = table->peak_of ? grade_of((uint64_t)table->peak_of(row)) : 0;
}

// Rows above `grade` are kept, and so are the first `room` rows that have just that grade.
struct cutoff {
    unsigned grade;
    uint32_t room;
};

// Returns how many rows are idle.
static uint32_t find_cutoffs(struct counters *table, struct cutoff cutoffs[MEASURES]) {
    uint32_t counts[MEASURES][GRADES] = {0}, idle = 0;
    for (uint32_t id = 0; (id = slots_next(&table->rows, id));) {
        const struct counters_row *row = counters_get(table, id);
        if (!slots_is_idle(&row->slot))
            continue;
        unsigned grades[MEASURES];
        grade_row(table, row, grades);
        for (size_t measure = 0; measure < MEASURES; measure++)
            counts[measure][grades[measure]]++;
        idle++;
    }
    for (size_t measure = 0; measure < MEASURES; measure++) {
        struct cutoff cutoff = {GRADES - 1, kept_by[measure]};
        while (cutoff.grade > 0 && counts[measure][cutoff.grade] <= cutoff.room)
            cutoff.room -= counts[measure][cutoff.grade--];
        cutoffs[measure] = cutoff.grade ? cutoff : (struct cutoff){0};
    }
    return idle;
}

static bool makes_a_cutoff(const struct counters *table, const struct counters_row *row,
                           struct cutoff cutoffs[MEASURES]) {
    unsigned grades[MEASURES];
    grade_row(table, row, grades);
    bool is_kept = false;
    for (size_t measure = 0; measure < MEASURES; measure++) {
        struct cutoff *cutoff = &cutoffs[measure];
        bool takes_room = grades[measure] == cutoff->grade && cutoff->room > 0;
        cutoff->room -= takes_room;
        is_kept |= takes_room || grades[measure] > cutoff->grade;
    }
    return is_kept;
}

static void reclaim_rows(struct counters *table) {
    struct cutoff cutoffs[MEASURES];
    bool is_crowded =
        table->rows.count > table->idle_limit && find_cutoffs(table, cutoffs) > table->idle_limit;
    bool has_expired_modules = modules_any_expired();
    uint32_t before = table->rows.count;
    for (uint32_t id = 0; (id = slots_next(&table->rows, id));) {
        const struct counters_row *row = counters_get(table, id);
        if (!slots_is_idle(&row->slot))
            continue;
        bool is_empty = row->values[COUNTERS_COUNT] == 0 && row->values[COUNTERS_AMOUNT] == 0;
        bool is_scraped = row->shown[COUNTERS_COUNT] != 0 && counters_is_own(row);
        if (is_empty || (is_crowded && !makes_a_cutoff(table, row, cutoffs) && !is_scraped) ||
            (has_expired_modules && stacks_has_module(row->stack, modules_is_expired)))
            history_note_reclaimed(table, id, counters_reclaim(table, id));
    }
    if (table->rows.count != before)
        slots_trim(&table->rows);
    high_water_reset(&table->mark, table->rows.count);
    has_large_table |= table->rows.count > 2 * table->idle_limit;
}

static void keep_module(frame of) {
    modules_keep(frame_module_id(of));
}

static void keep_thread_names(struct counters *table) {
    for (uint32_t id = 0; (id = slots_next(&table->rows, id));)
        functions_keep(counters_get(table, id)->label.words[1]);
}

// The names that runtimes give to threads are kept among those of their functions.
static void reclaim_functions(void) {
    stacks_each_frame(functions_keep);
    counters_each_table(keep_thread_names);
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
    history_each_notable_row(counters_hold);
    counters_each_table(reclaim_rows);
    history_each_notable_row(counters_release);
    history_after_reclaiming();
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
