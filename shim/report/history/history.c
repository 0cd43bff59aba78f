#include "shim/report/history/history.h"

#include "shim/base/config/settings.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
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

// A point at which the heap or the use of CPU turns sharply is this much harder to merge away.
enum { EVENT_WEIGHT = 64 };
#define SMALL_HEAP (16.0 * MIB)

// A row with this share of an interval is not reclaimed while the history has that interval.
#define NOTABLE_SHARE (1.0 / 256)

struct counters history_cpu_counters = COUNTERS_TABLE();

struct counters *const history_tables[CHANGES_TABLES] = {
    [HISTORY_HEAP] = &heap_counters,        [HISTORY_MMAP] = &mappings_counters,
    [HISTORY_MUTEX] = &contention_counters, [HISTORY_BLOCK] = &wait_counters,
    [HISTORY_CPU] = &history_cpu_counters,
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

// What is lost if this point goes: how long the merged interval is for its age, and more at an
// event.
static double cost_of_merging(size_t index) {
    const struct history_point *point = &history.points[index], *before = point - 1,
                               *after = point + 1;
    double left = (double)(point->time - before->time), right = (double)(after->time - point->time);
    double age = (double)(history.points[history.count - 1].time - point->time);
    double expected = ((double)before->heap * right + (double)after->heap * left) / (left + right);
    double heap_turn =
        fabs((double)point->heap - expected) / (((double)point->heap + expected) / 2 + SMALL_HEAP);
    double cpu_turn = fabs((double)(point->cpu_time - before->cpu_time) / left -
                           (double)(after->cpu_time - point->cpu_time) / right);
    cpu_turn = cpu_turn > 1 || !point->cpu_period != !after->cpu_period ? 1 : cpu_turn;
    return (left + right) / age *
           (1 + EVENT_WEIGHT * (heap_turn * heap_turn + cpu_turn * cpu_turn));
}

// False if every merge would cost more than `limit`.
static bool merge_cheapest(double limit) {
    size_t chosen = 0;
    for (size_t point = 1; point + 1 < history.count; point++) {
        double cost = cost_of_merging(point);
        if (cost < limit) {
            limit = cost;
            chosen = point;
        }
    }
    if (!chosen)
        return false;
    struct history_point *gone = &history.points[chosen];
    gone[1].is_folded |= gone->is_folded;
    gone[1].cpu_period = gone[1].cpu_period ? gone[1].cpu_period : gone->cpu_period;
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

// What a forked child inherited is no change of its own.
static void scan_row(size_t table, uint32_t id, size_t limit) {
    const struct counters_row *row = counters_get(history_tables[table], id);
    struct history_point *point = &history.points[history.count - 1];
    const struct cursor_row *known = cursor_get(&cursors[table], id);
    struct change change = {(uint32_t)table, id, {0}};
    int64_t any = 0;
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
        any |= change.values[column] = row->values[column] - known->values[column];
    struct cursor_row *moved = any ? cursor_put(&cursors[table], id) : NULL;
    if (!moved || !allocator_reserve(&arena.allocator, &history.changes, &change_capacity,
                                     point->end + 1, sizeof change))
        return;
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
        moved->values[column] += change.values[column];
    if (!has_scanned && !counters_is_own(row))
        return;
    point->lock_delay += table == HISTORY_MUTEX ? change.values[COUNTERS_AMOUNT] : 0;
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
    point.lock_delay = history.count ? history.points[history.count - 1].lock_delay : 0;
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
    while (span.first + 1 < count && points[span.first + 1].time <= from)
        span.first++;
    while (span.last > span.first && points[span.last - 1].time >= to)
        span.last--;
    if (from == to && from - points[span.first].time <= points[span.last].time - to)
        span.last = span.first;
    else if (from == to)
        span.first = span.last;
    return span;
}

struct replay {
    size_t table;
    const struct change *next, *end;
    bool is_backward;
};

static void replay_row(uint32_t id, int64_t columns[SNAPSHOT_VALUES], void *argument) {
    struct replay *replay = argument;
    const struct cursor_row *known = cursor_get(&cursors[replay->table], id);
    bool has_change = replay->next < replay->end && replay->next->id == id;
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++) {
        int64_t change = has_change ? replay->next->values[column] : 0;
        int64_t before = known->values[column] - change;
        columns[column] = !replay->is_backward ? change : before > 0 ? before : 0;
    }
    replay->next += has_change;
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
    for (size_t i = first; sum && i < end; i++)
        if (history.changes[i].table == table)
            sum[count++] = history.changes[i];
    struct snapshot *snapshot =
        sum ? snapshot_take_as_if(
                  into, history_tables[table], read, replay_row,
                  &(struct replay){table, sum, sum + changes_combine(sum, count), is_backward})
            : NULL;
    arena_release(&scratch);
    return snapshot;
}
