#include "shim/report/history/history.h"

#include "shim/base/config/settings.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/profiles/stalls/turn.h"
#include "shim/profiles/store/cursor.h"
#include "shim/profiles/waits/contention.h"
#include "shim/profiles/waits/wait.h"

#include <math.h>
#include <string.h>

// A change takes 40 bytes, so these are 1.25 MiB and 5 MiB.
enum { USUAL_CHANGES = 32 << 10, LARGE_CHANGES = 128 << 10 };
#define USUAL_SPAN (15 * MINUTE)

// One interval may have this part of the budget.
enum { INTERVAL_PART = 8 };

// Intervals are merged to save memory only while the result is this short for its age.
#define FINEST_SHARE (1.0 / 16)

// A point at which a level or a rate turns sharply is this much harder to merge away. One that must
// stay goes only when no other can.
enum { EVENT_WEIGHT = 64 };
#define LAST_RESORT_WEIGHT 1e12
#define SMALL_LEVEL (16.0 * MIB)

// A row with this share of an interval is not reclaimed while the history has that interval.
#define NOTABLE_SHARE (1.0 / 256)

// The column of the heap's table, and of the mappings'.
enum { LIVE_BYTES = COUNTERS_RISING + 1 };

struct counters history_cpu_counters = COUNTERS_TABLE();

struct counters *const history_tables[CHANGES_TABLES] = {
    [HISTORY_HEAP] = &heap_counters,        [HISTORY_MMAP] = &mappings_counters,
    [HISTORY_MUTEX] = &contention_counters, [HISTORY_BLOCK] = &wait_counters,
    [HISTORY_STALLS] = &turn_counters,      [HISTORY_CPU] = &history_cpu_counters,
};

static SERVER_STATE struct history history;
static SERVER_STATE struct arena arena;
static SERVER_STATE size_t point_capacity, change_capacity;
static SERVER_STATE struct cursor cursors[CHANGES_TABLES]; // each row's columns at the last point
static SERVER_STATE bool has_scanned;

static size_t start_of(size_t point) {
    return point ? history.points[point - 1].end : 0;
}

static size_t size_of(size_t point) {
    return history.points[point].end - start_of(point);
}

static void want_notable_rows(size_t point) {
    const struct change *first = history.changes + start_of(point), *end = first + size_of(point);
    struct changes_ranks ranks = changes_add_up(first, size_of(point));
    for (const struct change *change = first; change < end; change++) {
        struct cursor_row *row = changes_score(&ranks, change) >= NOTABLE_SHARE
                                     ? cursor_put(&cursors[change->table], change->id)
                                     : NULL;
        if (row)
            row->is_wanted = true;
    }
}

// The past of a row that has been reclaimed follows its counts into the catch-all row.
static void follow_reclaiming(void) {
    bool has_reclaimed = false;
    for (size_t table = 0; table < CHANGES_TABLES; table++)
        has_reclaimed |= cursors[table].has_reclaimed;
    if (!has_reclaimed)
        return;
    size_t first = 0, kept = 0;
    for (struct history_point *point = history.points; point < history.points + history.count;
         point++) {
        size_t count = point->end - first;
        bool is_touched = false;
        for (size_t i = 0; i < count; i++) {
            struct change *change = &history.changes[kept + i];
            *change = history.changes[first + i];
            uint32_t into = cursor_get(&cursors[change->table], change->id)->reclaimed_into;
            change->id = into ? into : change->id;
            is_touched |= into != 0;
        }
        first = point->end;
        kept += is_touched ? changes_combine(history.changes + kept, count) : count;
        point->end = (uint32_t)kept;
    }
    for (size_t table = 0; table < CHANGES_TABLES; table++)
        cursor_clear_marks(&cursors[table]);
    for (size_t point = 1; point < history.count; point++)
        want_notable_rows(point);
}

const struct history *history_get(void) {
    follow_reclaiming();
    return &history;
}

// Closes the gap after an interval whose list has become shorter.
static void resize_interval(size_t point, size_t size) {
    size_t end = history.points[point].end, gap = size_of(point) - size;
    if (gap == 0)
        return;
    memmove(history.changes + end - gap, history.changes + end,
            (start_of(history.count) - end) * sizeof *history.changes);
    for (; point < history.count; point++)
        history.points[point].end -= (uint32_t)gap;
}

static void remove_point(size_t point) {
    history.count--;
    memmove(history.points + point, history.points + point + 1,
            (history.count - point) * sizeof *history.points);
}

static void fold_interval(size_t point, size_t kept) {
    resize_interval(point, changes_fold(history.changes + start_of(point), size_of(point), kept));
    history.points[point].is_folded = true;
}

// How far a level is from the straight line between its neighbours, as a share of its size. `left`
// and `right` are the lengths of the intervals on either side.
static double level_turn(int64_t before, int64_t level, int64_t after, double left, double right) {
    double expected = ((double)before * right + (double)after * left) / (left + right);
    return fabs((double)level - expected) / (((double)level + expected) / 2 + SMALL_LEVEL);
}

// How much the rate of a running total of time changes, up to a second a second.
static double rate_turn(int64_t before, int64_t total, int64_t after, double left, double right) {
    double turn = fabs((double)(total - before) / left - (double)(after - total) / right);
    return turn < 1 ? turn : 1;
}

// Any other point has a neighbour that is as high, so a spike keeps its highest whichever goes.
static bool is_top(int64_t before, int64_t level, int64_t after) {
    return level > before && level > after;
}

#define AROUND(point, field) (point)[-1].field, (point)->field, (point)[1].field

// What is lost if this point goes: how long the merged interval is for its age, and more at an
// event. A cost of `limit` or more is not worked out in full.
static double cost_of_merging(const struct history_point *point, double limit) {
    double left = (double)(point->time - point[-1].time);
    double right = (double)(point[1].time - point->time);
    double cost = (left + right) / (double)(history.points[history.count - 1].time - point->time);
    if (cost >= limit)
        return cost;
    const double turns[] = {
        level_turn(AROUND(point, heap), left, right),
        level_turn(AROUND(point, heap_peak), left, right),
        level_turn(AROUND(point, mapped), left, right),
        level_turn(AROUND(point, resident), left, right),
        rate_turn(AROUND(point, cpu_time), left, right),
        rate_turn(AROUND(point, lock_delay), left, right),
    };
    double sharpest = 0;
    for (size_t i = 0; i < COUNT_OF(turns); i++)
        sharpest = turns[i] > sharpest ? turns[i] : sharpest;
    bool must_stay = is_top(AROUND(point, heap)) || is_top(AROUND(point, resident)) ||
                     point->off_tables != point[1].off_tables;
    return cost * (1 + EVENT_WEIGHT * sharpest * sharpest) * (must_stay ? LAST_RESORT_WEIGHT : 1);
}

// False if every merge would cost more than `limit`.
static bool merge_cheapest(double limit) {
    size_t chosen = 0;
    for (size_t point = 1; point + 1 < history.count; point++) {
        double cost = cost_of_merging(&history.points[point], limit);
        if (cost < limit) {
            limit = cost;
            chosen = point;
        }
    }
    if (!chosen)
        return false;
    struct history_point *gone = &history.points[chosen];
    gone[1].is_folded |= gone->is_folded;
    gone[1].off_tables |= gone->off_tables;
    remove_point(chosen);
    resize_interval(chosen, changes_combine(history.changes + start_of(chosen), size_of(chosen)));
    return true;
}

static void shrink(size_t max_changes) {
    while (start_of(history.count) > max_changes) {
        if (merge_cheapest(FINEST_SHARE))
            continue;
        size_t largest = 0;
        for (size_t point = 1; point < history.count; point++)
            largest = size_of(point) > size_of(largest) ? point : largest;
        if (size_of(largest) > (size_t)4 * CHANGES_TABLES)
            fold_interval(largest, size_of(largest) / 2);
        else if (!merge_cheapest(INFINITY))
            return;
    }
}

static void *copy_of(struct arena *into, const void *items, size_t size) {
    void *copy = ARENA_NEW(into, struct change, size / sizeof(struct change) + 1);
    return copy && size ? memcpy(copy, items, size) : copy;
}

void history_visit_coarse(struct arena *into, size_t max_changes, void (*visit)(void *context),
                          void *context) {
    struct history whole = *history_get();
    history.changes = copy_of(into, whole.changes, start_of(whole.count) * sizeof *whole.changes);
    history.points = copy_of(into, whole.points, whole.count * sizeof *whole.points);
    if (history.changes && history.points) {
        shrink(max_changes);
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
static void scan_row(size_t table, uint32_t id, size_t limit) {
    const struct counters_row *row = counters_get(history_tables[table], id);
    struct history_point *point = &history.points[history.count - 1];
    const struct cursor_row *known = cursor_get(&cursors[table], id);
    struct change change = {(uint32_t)table, id, {0}};
    int64_t any = 0;
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
        any |= change.values[column] = row->values[column] - known->values[column];
    int64_t level = known->values[LIVE_BYTES] + change.values[LIVE_BYTES];
    add_level(point, table, row, level);
    struct cursor_row *moved = any ? cursor_put(&cursors[table], id) : NULL;
    if (!moved || !allocator_reserve(&arena.allocator, &history.changes, &change_capacity,
                                     point->end + 1, sizeof change))
        return;
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
        moved->values[column] += change.values[column];
    if (!has_scanned && !counters_is_own(row))
        return add_level(history.points, table, row, level);
    history.changes[point->end++] = change;
    if (size_of(history.count - 1) >= limit)
        fold_interval(history.count - 1, limit / 2);
}

void history_add(struct history_point point) {
    if (!arena.allocator.grow) {
        arena_start(&arena);
        for (size_t table = 0; table < CHANGES_TABLES; table++)
            cursor_open(&cursors[table], history_tables[table], &arena.allocator);
    }
    follow_reclaiming();
    if (!allocator_reserve(&arena.allocator, &history.points, &point_capacity, history.count + 1,
                           sizeof point))
        return;
    point.end = (uint32_t)start_of(history.count);
    point.heap = point.mapped = 0;
    history.points[history.count++] = point;
    if (history.count == 1)
        return;

    size_t budget = settings.history > USUAL_SPAN || history_cpu_counters.rows.count
                        ? LARGE_CHANGES
                        : USUAL_CHANGES;
    for (size_t table = 0; table < CHANGES_TABLES; table++)
        for (uint32_t id = 0; (id = counters_next(history_tables[table], id));)
            scan_row(table, id, budget / INTERVAL_PART);
    has_scanned = true;
    want_notable_rows(history.count - 1);

    while (history.count > 2 && history.points[1].time <= point.time - settings.history) {
        resize_interval(1, 0);
        remove_point(0);
    }
    if (history.count == HISTORY_MAX_POINTS)
        merge_cheapest(INFINITY);
    shrink(budget);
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
    const struct change *next, *end;
    bool is_backward;
    int64_t excess[SNAPSHOT_VALUES]; // what would have taken rows below zero, as `read` gives it
};

static void replay_row(uint32_t id, int64_t columns[SNAPSHOT_VALUES], void *argument) {
    struct replay *replay = argument;
    const struct cursor_row *known = cursor_get(&cursors[replay->table], id);
    bool has_change = replay->next < replay->end && replay->next->id == id;
    int64_t lack[SNAPSHOT_VALUES], read[SNAPSHOT_VALUES] = {0}, any = 0;
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++) {
        int64_t change = has_change ? replay->next->values[column] : 0;
        int64_t before = known->values[column] - change;
        any |= lack[column] = replay->is_backward && before < 0 ? -before : 0;
        columns[column] = replay->is_backward ? before + lack[column] : change;
    }
    replay->next += has_change;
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
    size_t first = history.points[span.first].end, count = 0;
    size_t end = history.points[is_backward ? history.count - 1 : span.last].end;
    struct arena scratch;
    arena_start(&scratch);
    struct change *sum = ARENA_NEW(&scratch, struct change, end - first + 1);
    struct snapshot *snapshot = NULL;
    if (sum) {
        for (size_t i = first; i < end; i++)
            if (history.changes[i].table == table)
                sum[count++] = history.changes[i];
        struct replay replay = {table, read, sum, sum + changes_combine(sum, count),
                                .is_backward = is_backward};
        snapshot = snapshot_take_as_if(into, history_tables[table], read, replay_row, &replay);
        if (snapshot && is_backward)
            remove_excess(&scratch, snapshot, replay.excess);
    }
    arena_release(&scratch);
    return snapshot;
}
