#include "shim/report/history/history.h"

#include "shim/base/config/settings.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/profiles/stalls/turn.h"
#include "shim/profiles/store/cursor.h"
#include "shim/profiles/waits/contention.h"
#include "shim/profiles/waits/wait.h"
#include "shim/report/history/intervals.h"
#include "shim/report/history/shrink.h"

#include <string.h>

// For the packed changes, and for the rows and stacks of the tables of samples.
#define USUAL_BUDGET (1280 * KIB)
#define LARGE_BUDGET (5 * MIB)
#define USUAL_SPAN (60 * MINUTE)

// A full history frees this part of its budget, so that it need not count its rows at each point.
enum { SLACK_PART = 16 };

// A new interval may have one change for each so many bytes of the budget.
enum { BUDGET_PER_CHANGE = 320 };

// A row with this share of an interval is not reclaimed while the history has that interval.
#define NOTABLE_SHARE (1.0 / 256)

// The column of the heap's table, and of the mappings'.
enum { LIVE_BYTES = COUNTERS_RISING + 1 };

struct counters history_cpu_counters = COUNTERS_TABLE(), history_wall_counters = COUNTERS_TABLE();

struct counters *const history_tables[CHANGES_TABLES] = {
    [HISTORY_HEAP] = &heap_counters,         [HISTORY_MMAP] = &mappings_counters,
    [HISTORY_MUTEX] = &contention_counters,  [HISTORY_BLOCK] = &wait_counters,
    [HISTORY_STALLS] = &turn_counters,       [HISTORY_CPU] = &history_cpu_counters,
    [HISTORY_WALL] = &history_wall_counters,
};

static SERVER_STATE struct history history;
static SERVER_STATE struct arena arena;
static SERVER_STATE size_t point_capacity;
static SERVER_STATE struct cursor cursors[CHANGES_TABLES]; // each row's columns at the last point
static SERVER_STATE bool has_scanned;

// True if the row was not wanted before.
static bool want_row(const struct change *change) {
    struct cursor_row *row = cursor_put(&cursors[change->table], change->id);
    if (!row || row->is_wanted)
        return false;
    return row->is_wanted = true;
}

static void want_notable_rows(const struct intervals_list *list) {
    struct changes_ranks ranks = changes_add_up(list->changes, list->count);
    for (const struct change *change = list->changes; change < list->changes + list->count;
         change++)
        if (change->table >= HISTORY_CPU || changes_score(&ranks, change) >= NOTABLE_SHARE)
            want_row(change);
}

// The past of a row that has been reclaimed follows its counts into the catch-all row.
static void follow_reclaiming(void) {
    bool has_reclaimed = false;
    for (size_t table = 0; table < CHANGES_TABLES; table++)
        has_reclaimed |= cursors[table].has_reclaimed;
    if (!has_reclaimed)
        return;
    struct intervals_list *list;
    for (size_t point = 1; point < history.count; point++) {
        bool is_touched = false;
        list = intervals_unpack(&history, point, point);
        for (size_t i = 0; list && i < list->count; i++) {
            struct change *change = &list->changes[i];
            uint32_t into = cursor_get(&cursors[change->table], change->id)->reclaimed_into;
            change->id = into ? into : change->id;
            is_touched |= into != 0;
        }
        if (is_touched)
            list->count = changes_combine(list->changes, list->count);
        // With no memory to change it, the interval would be taken for that of the ids' next rows.
        if (!list || (is_touched && !intervals_pack(&history, point, point)))
            for (; point > 0; point--)
                intervals_drop_oldest(&history);
    }
    for (size_t table = 0; table < CHANGES_TABLES; table++)
        cursor_clear_marks(&cursors[table]);
    for (size_t point = 1; point < history.count; point++)
        if ((list = intervals_unpack(&history, point, point)))
            want_notable_rows(list);
}

const struct history *history_get(void) {
    follow_reclaiming();
    return &history;
}

// Marks the rows of a table of samples that some interval has, and returns how many they are.
static size_t want_used_rows(enum history_table table) {
    size_t count = 0;
    cursor_clear_marks(&cursors[table]);
    for (size_t point = 1; point < history.count; point++)
        for (struct intervals_reader in = intervals_read(&history, point, table);
             intervals_next(&in);)
            count += want_row(&in.change);
    return count;
}

// Nothing else reads a table of samples, so the rows that no interval has are of no use. No
// interval need follow them either.
static void reclaim_unused_rows(enum history_table table) {
    struct cursor *cursor = &cursors[table];
    want_used_rows(table);
    for (uint32_t id = 0, into; (id = slots_next(&cursor->table->rows, id));) {
        const struct cursor_row *known = cursor_get(cursor, id);
        if (!known->is_wanted &&
            known->values[COUNTERS_AMOUNT] ==
                counters_get(cursor->table, id)->values[COUNTERS_AMOUNT] &&
            (into = counters_reclaim(cursor->table, id)))
            cursor_move_row(cursor, id, into);
    }
    slots_trim(&cursor->table->rows);
}

static void keep_within(size_t budget) {
    size_t size = intervals_end(&history, history.count - 1), extra[HISTORY_PARTS] = {0};
    for (size_t table = HISTORY_CPU; table < CHANGES_TABLES; table++)
        size += (size_t)history_tables[table]->rows.count * SHRINK_ROW_SIZE;
    if (size <= budget)
        return;
    for (size_t table = HISTORY_CPU; table < CHANGES_TABLES; table++)
        extra[history_part_of(table)] = want_used_rows(table) * SHRINK_ROW_SIZE;
    shrink_to(&history, budget - budget / SLACK_PART, extra);
    snapshot_each_open_row(counters_hold);
    for (size_t table = HISTORY_CPU; table < CHANGES_TABLES; table++)
        reclaim_unused_rows(table);
    snapshot_each_open_row(counters_release);
    stacks_reclaim();
}

static void *copy_of(struct arena *into, const void *items, size_t size) {
    void *copy = ARENA_NEW(into, char, size + 1);
    return copy && size ? memcpy(copy, items, size) : copy;
}

void history_visit_coarse(struct arena *into, size_t size, void (*visit)(void *context),
                          void *context) {
    struct history whole = *history_get();
    history.allocator = &into->allocator;
    history.capacity = whole.count ? intervals_end(&whole, whole.count - 1) : 0;
    history.bytes = copy_of(into, whole.bytes, history.capacity++);
    history.points = copy_of(into, whole.points, whole.count * sizeof *whole.points);
    if (history.bytes && history.points) {
        shrink_to(&history, size, (size_t[HISTORY_PARTS]){0});
        visit(context);
    }
    history = whole;
}

static void add_level(struct history_point *point, size_t table, const struct counters_row *row,
                      int64_t level) {
    if (table == HISTORY_HEAP)
        point->heap += level;
    else if (table == HISTORY_MMAP && level > 0 && mappings_row_owner(row) == MAPPINGS_OF_HOST)
        point->mapped += level;
}

// What a forked child inherited is no change of its own: it was there at the first point.
static void scan_row(struct intervals_list *list, size_t table, uint32_t id, size_t limit) {
    const struct counters_row *row = counters_get(history_tables[table], id);
    struct history_point *point = &history.points[history.count - 1];
    const struct cursor_row *known = cursor_get(&cursors[table], id);
    struct change change = {(uint32_t)table, id, {0}};
    int64_t any = 0;
    int64_t values[SNAPSHOT_VALUES]; // a column may have wrapped around
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++) {
        values[column] = row->values[column];
        any |= change.values[column] =
            (int64_t)((uint64_t)values[column] - (uint64_t)known->values[column]);
    }
    int64_t level = known->values[LIVE_BYTES] + change.values[LIVE_BYTES];
    add_level(point, table, row, level);
    struct cursor_row *moved = any ? cursor_put(&cursors[table], id) : NULL;
    if (!moved || !intervals_reserve())
        return;
    memcpy(moved->values, values, sizeof values);
    if (!has_scanned && !counters_is_own(row))
        return add_level(history.points, table, row, level);
    list->changes[list->count++] = change;
    if (list->count < limit)
        return;
    list->count = changes_fold(list->changes, list->count, limit / 2);
    point->folded_parts = (uint8_t)((2U << history_part_of(table)) - 1);
}

void history_add(struct history_point point) {
    if (!history.allocator) {
        arena_start(&arena);
        history.allocator = &arena.allocator;
        for (size_t table = 0; table < CHANGES_TABLES; table++)
            cursor_open(&cursors[table], history_tables[table], &arena.allocator);
    }
    follow_reclaiming();
    if (!allocator_reserve(&arena.allocator, &history.points, &point_capacity, history.count + 1,
                           sizeof point))
        return;
    size_t last = history.count++;
    for (size_t part = 0; part < HISTORY_PARTS; part++)
        point.ends[part] = (uint32_t)intervals_start(&history, last, 0);
    point.heap = point.mapped = 0;
    history.points[last] = point;
    struct intervals_list *list = last ? intervals_unpack(&history, last, last) : NULL;
    if (!list)
        return;

    size_t budget = settings.history > USUAL_SPAN ? LARGE_BUDGET : USUAL_BUDGET;
    for (size_t table = 0; table < CHANGES_TABLES; table++)
        for (uint32_t id = 0; (id = counters_next(history_tables[table], id));)
            scan_row(list, table, id, budget / BUDGET_PER_CHANGE);
    has_scanned = true;
    want_notable_rows(list);
    intervals_pack(&history, last, last);

    while (history.count > 2 && history.points[1].time <= point.time - settings.history)
        intervals_drop_oldest(&history);
    if (history.count >= HISTORY_MAX_POINTS)
        shrink_by_a_point(&history);
    keep_within(budget);
}

struct history_span history_find(const struct history_point *points, size_t count, int64_t from,
                                 int64_t to) {
    struct history_span span = {0, count - 1};
    int64_t tolerance = from == to ? 0 : HISTORY_TOLERANCE;
    while (span.first + 2 < count && points[span.first + 1].time <= from + tolerance)
        span.first++;
    while (span.last > span.first + 1 && points[span.last - 1].time >= to - tolerance)
        span.last--;
    if (from == to && from - points[span.first].time <= points[span.last].time - to)
        span.last = span.first;
    else if (from == to)
        span.first = span.last;
    return span;
}

struct replay {
    size_t table;
    snapshot_reader *read;
    struct cursor sum; // of the changes
    bool is_backward;
    int64_t excess[SNAPSHOT_VALUES]; // what would have taken rows below zero, as `read` gives it
};

static void replay_row(uint32_t id, int64_t columns[SNAPSHOT_VALUES], void *argument) {
    struct replay *replay = argument;
    const struct cursor_row *known = cursor_get(&cursors[replay->table], id);
    int64_t lack[SNAPSHOT_VALUES], read[SNAPSHOT_VALUES] = {0}, any = 0;
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++) {
        int64_t change = cursor_get(&replay->sum, id)->values[column];
        int64_t before = replay->is_backward ? known->values[column] - change : 0;
        any |= lack[column] = before < 0 ? -before : 0;
        columns[column] = replay->is_backward ? before + lack[column] : change;
    }
    if (!any)
        return;
    snapshot_read_as_if(counters_get(history_tables[replay->table], id), replay->read, lack, read);
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
        replay->excess[column] += read[column];
}

static void remove_excess(struct arena *scratch, struct snapshot *snapshot, const int64_t *excess) {
    int64_t **rows = ARENA_NEW(scratch, int64_t *, snapshot->count + 1), *other = NULL;
    if (!rows)
        return;
    size_t count = snapshot->count;
    for (size_t i = 0; i < count; i++) {
        rows[i] = snapshot->rows[i].values;
        other = snapshot->rows[i].id == COUNTERS_RECLAIMED ? rows[i] : other;
    }
    changes_remove_excess(rows, count, other, excess);
    snapshot->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!snapshot_is_empty(&snapshot->rows[i]))
            snapshot->rows[snapshot->count++] = snapshot->rows[i];
}

struct snapshot *history_snapshot(struct arena *into, enum history_table table,
                                  snapshot_reader *read, struct history_span span) {
    follow_reclaiming();
    bool is_backward = span.first == span.last;
    struct arena scratch;
    arena_start(&scratch);
    struct replay replay = {
        table, read, {.allocator = &scratch.allocator}, .is_backward = is_backward};
    for (size_t point = is_backward ? history.count - 1 : span.last; point > span.first; point--) {
        for (struct intervals_reader in = intervals_read(&history, point, table);
             intervals_next(&in);) {
            struct cursor_row *sum =
                in.change.table == table ? cursor_put(&replay.sum, in.change.id) : NULL;
            for (size_t column = 0; sum && column < SNAPSHOT_VALUES; column++)
                sum->values[column] += in.change.values[column];
        }
    }
    struct snapshot *snapshot =
        scratch.allocator.failed
            ? NULL
            : snapshot_take_as_if(into, history_tables[table], read, replay_row, &replay);
    if (snapshot && is_backward)
        remove_excess(&scratch, snapshot, replay.excess);
    arena_release(&scratch);
    return snapshot;
}
