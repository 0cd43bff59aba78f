#include "shim/report/history/collected.h"

#include "shim/report/history/history.h"
#include "shim/report/history/leaks.h"
#include "shim/support/extremes.h"

#include <stdlib.h>

// V8 lets a heap grow fourfold between collections. A leak that is as old as the sampling may have
// done most of its tested growth before that.
enum { MOST_UNTESTED = 5, MOST_UNTESTED_AT_FIRST = 16, LEAST_SAMPLES = 6 };
#define LEAST_AT_FIRST (12 * MIB)

// Of the runtime's own count. Less may be a program that is warming up.
#define LEAST_RISE (16 * MIB)

// A Map that grows discards as much in tables as it holds in its last one.
bool collected_keeps_its_objects(const struct levels_stack *stack) {
    return stack->held > 0 && stack->freed < stack->held / 3;
}

static double arrivals(const struct levels_stack *stack, size_t cells) {
    double bytes = 0;
    for (size_t i = 0; i <= cells; i++)
        bytes += stack->cells[i].survivors;
    return bytes;
}

// What a stack has lost in the latest cells, beyond what its turnover explains. One that has filled
// meanwhile, and then stopped, has lost all that it has freed.
static double fall_of(const struct levels *levels, const struct levels_stack *stack, size_t cells) {
    size_t peak = 0;
    for (size_t i = 1; i <= cells; i++)
        peak = stack->cells[i].level > stack->cells[peak].level ? i : peak;
    double fall = stack->cells[peak].level - stack->held;
    bool has_stopped =
        !stack->newest[RUNTIME_OLD] || stack->newest[RUNTIME_OLD] > levels->ages[cells] / 4;
    if (stack->cells[cells].level == 0 && has_stopped && stack->freed < stack->held)
        return greater(fall, stack->freed);
    return fall * fall > 12 * arrivals(stack, peak) * stack->sample_bytes ? fall : 0;
}

// What a stack has gained in the latest cells, or 0 if that may be chance. A cache's survivors are
// all recent too, but take the place of others, so those that went weigh most in the error.
static double rise_of(const struct levels_stack *stack, size_t cells) {
    double rise = stack->held - stack->cells[cells].level;
    double went = greater(arrivals(stack, cells) - rise, 0);
    return rise > 0 && rise * rise >= LEAST_SAMPLES * (rise + 8 * went) * stack->sample_bytes ? rise
                                                                                              : 0;
}

// A full cache that was filled by another stack, or before sampling began, seems to grow for as
// long as it takes to replace its entries. So a rise must be well above what others have lost. That
// shows in their samples, and in how far the runtime's own count falls short of all the rises.
// Without that count, their samples must be dense enough to have shown such a loss.
static bool has_risen(const struct levels *levels, const struct levels_stack *stack, size_t cells,
                      double least) {
    double rise = rise_of(stack, cells), counted = levels->survived[cells], lost = 0;
    double shortfall = rise - ((double)runtime_objects.survived - counted);
    if (rise == 0 || rise < least)
        return false;
    for (const struct levels_stack *other = levels->stacks; other < levels->stacks + levels->count;
         other++) {
        if (other == stack || !other->is_collected)
            continue;
        if (counted == 0 && other->held > rise && rise < 2 * LEAST_SAMPLES * other->sample_bytes)
            return false;
        lost += fall_of(levels, other, cells);
        shortfall += 0.9 * rise_of(other, cells); // a large rise has a large error
    }
    return counted > 0 ? greater(lost, shortfall) <= rise * 2 / 3 : lost <= rise / 2;
}

// Whether the heap, by the runtime's own count, lacks most of what the stack has gained since some
// collection in these cells. A young process has no count at the start of its window.
static bool has_outgrown_heap(const struct levels *levels, const struct levels_stack *stack,
                              size_t cells) {
    for (size_t i = 1; i <= cells; i++) {
        double rise = stack->held - stack->cells[i].level, counted = levels->survived[i];
        if (counted > 0 && rise > stack->held / 2 &&
            (double)runtime_objects.survived - counted < rise / 2)
            return true;
    }
    return false;
}

// The first of these cells that is at least so old and has a full collection, or `cells`.
static size_t find_collection(const struct levels *levels, const struct levels_stack *stack,
                              size_t cells, int64_t age) {
    size_t i = 0;
    while (i < cells && (levels->ages[i] < age || !stack->cells[i].was_collected))
        i++;
    return i;
}

bool collected_confirm(const struct levels *levels, const struct levels_stack *stack, size_t cells,
                       int64_t end, double gain) {
    size_t recorded = (size_t)smaller((int64_t)cells, (int64_t)levels->recorded_cells);
    // The rise must have gone on since a collection in the window, other than the latest ones.
    size_t earlier =
        find_collection(levels, stack, recorded, end + (levels->ages[cells] - end) / 4);
    if (earlier < recorded && has_risen(levels, stack, earlier, gain / 8))
        return true;
    if (!collected_keeps_its_objects(stack) || has_outgrown_heap(levels, stack, recorded))
        return false;

    // Or it may rest on the latest alone, unless the one before that speaks against it.
    size_t latest = find_collection(levels, stack, recorded, 0);
    size_t previous = latest < recorded
                          ? find_collection(levels, stack, recorded, levels->ages[latest + 1])
                          : recorded;
    if (previous < recorded && rise_of(stack, previous) > stack->held / 2 &&
        !has_risen(levels, stack, previous, 0))
        return false;
    int64_t oldest = stack->oldest[RUNTIME_SURVIVOR];
    bool is_first = stack->held >= LEAST_AT_FIRST && levels->ages[cells] >= oldest &&
                    clock_now() - runtime_objects.sampled_since < oldest + SECOND;
    return has_risen(levels, stack, recorded,
                     gain / (is_first ? MOST_UNTESTED_AT_FIRST : MOST_UNTESTED));
}

// The point before this one that first shows a full collection, or 0.
static size_t collection_before(const struct history *history, size_t point) {
    while (point > 0 && --point > 0 &&
           history->points[point].survived == history->points[point - 1].survived)
        ;
    return point;
}

static struct collected_rise rise_between(const struct history *history, size_t from, size_t to) {
    const struct history_point *first = &history->points[from], *last = &history->points[to];
    return (struct collected_rise){(double)(last->survived - first->survived),
                                   last->time - first->time};
}

// A rise is steady if it is much the same on both sides of the collection nearest to its middle.
struct collected_rise collected_find_rise(void) {
    const struct history *history = history_get();
    const struct history_point *points = history->points;
    struct collected_rise longest = {0};
    size_t last = collection_before(history, history->count);
    size_t middle = collection_before(history, last);
    for (size_t first = middle; (first = collection_before(history, first));) {
        int64_t half = (points[first].time + points[last].time) / 2;
        size_t next = collection_before(history, middle);
        if (next > first && llabs(points[next].time - half) < llabs(points[middle].time - half))
            middle = next;
        struct collected_rise whole = rise_between(history, first, last);
        struct collected_rise late = rise_between(history, middle, last);
        double rate = late.bytes / (double)late.span;
        double early_rate = (whole.bytes - late.bytes) / (double)(whole.span - late.span);
        if (whole.bytes >= greater(LEAST_RISE, (double)points[last].survived / 5) &&
            rate < 3 * early_rate && early_rate < 3 * rate &&
            whole.span >= larger(LEAKS_SHORTEST_WINDOW, (clock_now() - points[last].time) / 3))
            longest = whole;
    }
    return longest;
}
