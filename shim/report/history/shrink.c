#include "shim/report/history/shrink.h"

#include "shim/profiles/threads/wall.h"
#include "shim/report/history/coarsen.h"
#include "shim/report/history/intervals.h"
#include "shim/support/extremes.h"

#include <math.h>
#include <string.h>

// Intervals are merged to save memory only while the result is this short for its age.
#define FINEST_SHARE (1.0 / 16)

// A point at which a level or a rate turns sharply is this much harder to merge away. One that must
// stay goes only when no other can.
enum { EVENT_WEIGHT = 64 };
#define LAST_RESORT_WEIGHT 1e12
#define SMALL_LEVEL (16.0 * MIB)

// A part may have more than its share for as long as the others leave theirs unused.
static const double shares[HISTORY_PARTS] = {[HISTORY_EVENTS] = 6.0 / 16,
                                             [HISTORY_CPU_SAMPLES] = 8.0 / 16,
                                             [HISTORY_WALL_SAMPLES] = 2.0 / 16};

// A part of an interval that has no more bytes is left as it is.
enum { SMALLEST_EVENTS = 384, SMALLEST_SAMPLES = 32 };

// An interval's grain starts at two samples at the default rate, and grows by half each time.
enum { FIRST_GRAIN = 100, LAST_GRAIN = 1 << 30 };

// From this length and this age on, all intervals get the same grain.
#define MATURE MINUTE

// An interval that is this part of its neighbour has been kept so by an event.
enum { SHORT_PART = 4 };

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
static double cost_of_merging(const struct history_point *point, int64_t now, double limit) {
    double left = (double)(point->time - point[-1].time);
    double right = (double)(point[1].time - point->time);
    double cost = (left + right) / (double)(now - point->time);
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
static bool merge_cheapest(struct history *history, double limit) {
    size_t chosen = 0;
    int64_t now = history->points[history->count - 1].time;
    for (size_t point = 1; point + 1 < history->count; point++) {
        double cost = cost_of_merging(&history->points[point], now, limit);
        if (cost < limit) {
            limit = cost;
            chosen = point;
        }
    }
    struct intervals_list *list = chosen ? intervals_unpack(history, chosen, chosen + 1) : NULL;
    if (!list)
        return false;
    struct history_point *gone = &history->points[chosen];
    gone[1].folded_parts |= gone->folded_parts;
    gone[1].off_tables |= gone->off_tables;
    for (size_t part = 0; part < HISTORY_PARTS; part++)
        gone[1].grains[part] = (uint32_t)smaller(gone[1].grains[part], gone->grains[part]);
    list->count = changes_combine(list->changes, list->count);
    return intervals_pack(history, chosen, chosen + 1);
}

void shrink_by_a_point(struct history *history) {
    merge_cheapest(history, INFINITY);
}

// Returns how many of the list's changes are in earlier parts.
static size_t count_before(const struct intervals_list *list, enum history_part part) {
    size_t count = 0;
    while (count < list->count && history_part_of(list->changes[count].table) < part)
        count++;
    return count;
}

static bool fold_largest(struct history *history) {
    size_t largest = 0;
    for (size_t point = 1; point < history->count; point++)
        if (intervals_size(history, point, HISTORY_EVENTS) >
            intervals_size(history, largest, HISTORY_EVENTS))
            largest = point;
    size_t size = intervals_size(history, largest, HISTORY_EVENTS);
    struct intervals_list *list =
        size > SMALLEST_EVENTS ? intervals_unpack(history, largest, largest) : NULL;
    if (!list)
        return false;
    size_t count = count_before(list, HISTORY_EVENTS + 1);
    size_t kept = changes_fold(list->changes, count, count / 2);
    memmove(list->changes + kept, list->changes + count,
            (list->count - count) * sizeof *list->changes);
    list->count -= count - kept;
    history->points[largest].folded_parts |= 1 << HISTORY_EVENTS;
    return intervals_pack(history, largest, largest) &&
           intervals_size(history, largest, HISTORY_EVENTS) < size;
}

static uint32_t next_grain(const struct history_point *point, enum history_part part) {
    return point->grains[part] ? point->grains[part] / 2 * 3 : FIRST_GRAIN;
}

// A short interval gets a finer grain, by the square root of its length: it may hold the edge of a
// burst whose rest is in the next. So does a young one, which is the likeliest to be asked for, and
// one that an event has kept short for its age. The cost is the square of a mature interval's
// grain.
static double cost_of_coarsening(const struct history_point *point, enum history_part part,
                                 int64_t now) {
    double length = (double)(point->time - point[-1].time);
    double age = (double)(now - point->time + SECOND);
    double grain = next_grain(point, part) / lesser(age / MATURE, 1) /
                   lesser(length / age / (FINEST_SHARE / 2), 1);
    return grain * grain / lesser(length / MATURE, 1);
}

// Nothing, unless there is such a neighbour and it is much shorter than the interval at `point`.
static struct intervals_reader read_if_short(const struct history *history, size_t point,
                                             size_t neighbour, enum history_table table) {
    const struct history_point *points = history->points;
    return neighbour > 0 && neighbour < history->count &&
                   SHORT_PART * (points[neighbour].time - points[neighbour - 1].time) <=
                       points[point].time - points[point - 1].time
               ? intervals_read(history, neighbour, table)
               : (struct intervals_reader){0};
}

// With `only_fresh`, it takes only an interval that has not been coarsened yet, and is not young.
static bool coarsen_cheapest(struct history *history, enum history_part part, bool only_fresh,
                             size_t *extra) {
    struct history_point *points = history->points;
    int64_t now = points[history->count - 1].time;
    size_t chosen = 0;
    double least = INFINITY;
    for (size_t point = 1; point < history->count; point++) {
        double cost = cost_of_coarsening(&points[point], part, now);
        if (cost < least && intervals_size(history, point, part) > SMALLEST_SAMPLES &&
            points[point].grains[part] < (only_fresh ? 1 : LAST_GRAIN) &&
            (!only_fresh || now - points[point].time > MATURE)) {
            least = cost;
            chosen = point;
        }
    }
    struct intervals_list *list = chosen ? intervals_unpack(history, chosen, chosen) : NULL;
    if (!list)
        return false;
    size_t first = count_before(list, part), before = list->count;
    uint32_t grain = points[chosen].grains[part] = next_grain(&points[chosen], part);
    enum history_table table = list->changes[first].table;
    const struct intervals_reader neighbours[] = {
        read_if_short(history, chosen, chosen - 1, table),
        read_if_short(history, chosen, chosen + 1, table)};
    if (coarsen(history_tables[table], part == HISTORY_WALL_SAMPLES ? WALL_LABEL_STATE : 0,
                list->changes + first, count_before(list, part + 1) - first, grain * MILLISECOND,
                neighbours))
        points[chosen].folded_parts |= 1 << part;
    list->count = changes_combine(list->changes, list->count);
    // Other intervals may still need those rows. If so, the next point finds that out.
    *extra -= (size_t)smaller((int64_t)*extra, (int64_t)(before - list->count) * SHRINK_ROW_SIZE);
    return intervals_pack(history, chosen, chosen);
}

// The part that is furthest over its share, or HISTORY_PARTS if all fit together.
static enum history_part find_fullest(const struct history *history, size_t budget,
                                      const size_t extra[HISTORY_PARTS]) {
    enum history_part fullest = 0;
    double total = 0, most = 0;
    for (enum history_part part = 0; part < HISTORY_PARTS; part++) {
        size_t size = extra[part];
        for (size_t point = 1; point < history->count; point++)
            size += intervals_size(history, point, part);
        total += (double)size;
        fullest = (double)size / shares[part] > most ? part : fullest;
        most = greater(most, (double)size / shares[part]);
    }
    return total > (double)budget ? fullest : HISTORY_PARTS;
}

// Most of wall's rows differ only in their threads' names. Those go before the other parts are made
// to lose a point.
void shrink_to(struct history *history, size_t budget, size_t extra[HISTORY_PARTS]) {
    for (enum history_part part; (part = find_fullest(history, budget, extra)) < HISTORY_PARTS;)
        if (!(part == HISTORY_WALL_SAMPLES &&
              coarsen_cheapest(history, part, true, &extra[part])) &&
            !merge_cheapest(history, FINEST_SHARE) &&
            !(part == HISTORY_EVENTS ? fold_largest(history)
                                     : coarsen_cheapest(history, part, false, &extra[part])) &&
            !merge_cheapest(history, INFINITY))
            return;
}
