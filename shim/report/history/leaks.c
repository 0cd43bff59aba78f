#include "shim/report/history/leaks.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/report/history/collected.h"
#include "shim/report/history/handover.h"
#include "shim/stack/stacks.h"
#include "shim/support/extremes.h"
#include "shim/support/poisson.h"

#include <math.h>

// From the start of a leak's first step to the end of its last.
#define SHORTEST_SPAN (5 * SECOND)

enum { MIN_THIN_SAMPLES = 3 };

// A stack's survivors, or its highs.
struct growth {
    int64_t end; // the age at which it ends
    double gains[LEVELS_MAX_CELLS], variances[LEVELS_MAX_CELLS];
    // The variance that blocks which came and went add to the gain of this cell and all newer ones.
    // The deepest dip that the level has ever had counts as two standard errors.
    double turnover[LEVELS_MAX_CELLS];
};

struct search {
    struct arena *arena;
    const struct levels *levels;
    struct leaks leaks;
    double least_bytes;
    struct growth survivors, highs;
    struct handover handovers[LEVELS_MAX_CELLS + 1]; // by the number of cells
};

// Leaves out the moment at which a vector has both its old block and its new one.
static double lasting_level(const struct levels_cell *cells, size_t i) {
    double level = cells[i].level, before = cells[i + 1].level, after = cells[i ? i - 1 : 0].level;
    return after > before && level < 1.01 * (before + after) ? lesser(level, after) : level;
}

static void measure(struct search *search, const struct levels_stack *stack) {
    struct growth *highs = &search->highs, *survivors = &search->survivors;
    size_t count = search->levels->cell_count;
    double high = lesser(stack->cells[count].level, stack->held), dip = 0, allocated = 0;
    for (size_t i = count; i-- > 0;) {
        double level = lasting_level(stack->cells, i);
        highs->gains[i] = greater(lesser(level, stack->held) - high, 0);
        highs->variances[i] = highs->gains[i] * stack->sample_bytes;
        high += highs->gains[i];
        dip = greater(dip, high - level);
    }
    // On a collected heap, the survivors end where the objects begin that are too new to count.
    bool counts_old = collected_keeps_its_objects(stack) && stack->untested > 0;
    int64_t too_new =
        larger(stack->oldest[RUNTIME_YOUNG], counts_old ? 0 : stack->oldest[RUNTIME_OLD]);
    survivors->end =
        stack->is_collected
            ? smaller(too_new, stack->newest[counts_old ? RUNTIME_OLD : RUNTIME_SURVIVOR])
            : stack->survivor_age;
    for (size_t i = 0; i < count; i++) {
        const struct levels_cell *cell = &stack->cells[i];
        allocated += cell->allocated;
        double replaced = lesser(allocated - (stack->held - cell[1].level), stack->held);
        highs->turnover[i] = 2 * greater(replaced, 0) * stack->sample_bytes + dip * dip / 4;
        survivors->gains[i] = cell->survivors + (counts_old ? cell->untested : 0);
        survivors->variances[i] = cell->variance + (counts_old ? cell->untested_variance : 0);
    }
}

// What the latest cells gained, and how that was spread. Times are in nanoseconds.
struct shape {
    double gain, variance;
    double span, quiet;        // from the first step to the last, and since then
    double first, last;        // the gains in those quarters of the span
    double last_turnover;      // as in `growth`
    double largest, gap, bend; // the largest step, pause, and distance from a straight line
};

static struct shape shape_of(const int64_t *ages, const struct growth *growth, size_t cells) {
    size_t newest = 0;
    while (growth->gains[newest] == 0)
        newest++;
    int64_t stop = larger(ages[newest], growth->end), previous = stop;
    struct shape shape = {.span = (double)(ages[cells] - stop), (double)(stop - growth->end)};
    for (size_t i = newest; i < cells; i++) {
        double gain = growth->gains[i];
        double place = ((double)(ages[i] + ages[i + 1]) / 2 - (double)stop) / shape.span;
        shape.gain += gain;
        shape.variance += growth->variances[i];
        shape.first += place > 0.75 ? gain : 0;
        shape.last += place < 0.25 ? gain : 0;
        shape.last_turnover = place < 0.25 ? growth->turnover[i] : shape.last_turnover;
        shape.largest = greater(shape.largest, gain);
        shape.gap = greater(shape.gap, (double)(ages[i] - previous));
        previous = gain > 0 ? ages[i + 1] : previous;
    }
    double since = 0, rate = shape.gain / (shape.span + shape.quiet);
    for (size_t i = 0; i < cells; i++) {
        since += growth->gains[i];
        double line = rate * (double)larger(ages[i + 1] - growth->end, 0);
        shape.bend = greater(shape.bend, fabs(since - line));
    }
    return shape;
}

// A vector that doubles gains a quarter, a quarter and a half in the three parts of its span. A
// first quarter that stands out is a start-up, which a shorter window leaves out.
static bool is_spread(const struct shape *shape) {
    double gain = shape->gain, middle = gain - shape->first - shape->last;
    return shape->span >= SHORTEST_SPAN && shape->first >= gain / 12 && middle >= gain / 6 &&
           shape->last >= gain / 8 && shape->last * shape->last > 4 * shape->last_turnover &&
           shape->first < 0.42 * gain + poisson_square_root(shape->variance) / 2;
}

// Even growth pauses only for the time of a few samples. Growth in steps may pause for longer than
// it has before: a vector that has just doubled waits as long as it has existed.
static bool is_overdue(const struct shape *shape) {
    double sample_time = shape->span * shape->variance / (shape->gain * shape->gain);
    double even = greater(greater(2 * SECOND, shape->span / 6), 5 * sample_time);
    double stepped = lesser(5 * (shape->gap - 3 * sample_time),
                            2.6 * shape->span * shape->largest / shape->gain);
    return shape->quiet > greater(even, stepped);
}

// Survivors may also just take the place of their own stack's other blocks, as in an LRU cache.
static bool level_agrees(const struct search *search, const struct levels_stack *stack,
                         size_t cells) {
    size_t recorded = (size_t)smaller((int64_t)cells, (int64_t)search->levels->recorded_cells);
    double missing = stack->cells[recorded].level - stack->held;
    for (size_t i = 0; i < recorded; i++)
        missing += stack->cells[i].survivors / 2;
    return recorded == 0 || missing <= 0 ||
           missing * missing < 9 * search->highs.turnover[recorded - 1];
}

static const struct handover *handover_in(struct search *search, const struct levels_stack *stack,
                                          size_t cells) {
    static const struct handover none = {.is_known = true};
    if (stack->is_collected) // collected_confirm has looked
        return &none;
    if (!search->handovers[cells].is_known)
        search->handovers[cells] = handover_find(search->levels, cells);
    return &search->handovers[cells];
}

// True if no shorter window need be tried: it is a leak, or the history shows that it took over
// what others lost. Otherwise it may set how long to wait for enough samples.
static bool judge(struct search *search, const struct levels_stack *stack,
                  const struct growth *growth, size_t cells, int64_t *wait) {
    int64_t window = search->levels->ages[cells] - growth->end;
    if (window < LEAKS_SHORTEST_WINDOW || growth->gains[cells - 1] == 0)
        return false;
    struct shape shape = shape_of(search->levels->ages, growth, cells);
    if (!is_spread(&shape) || is_overdue(&shape))
        return false;
    if (stack->is_collected
            ? !collected_confirm(search->levels, stack, cells, search->survivors.end, shape.gain)
            : growth == &search->survivors && !level_agrees(search, stack, cells))
        return false;

    // What stacks lost before the history is partly a guess, so the history has its say too.
    size_t recorded = search->levels->recorded_cells;
    const struct handover *handover = handover_in(search, stack, cells);
    const struct handover *latest =
        cells > recorded ? handover_in(search, stack, recorded) : handover;
    double net = handover->heir == stack ? 0 : shape.gain - handover->bytes;
    double variance = shape.variance + growth->turnover[cells - 1];
    if (latest->heir == stack && latest->variance > 8 * stack->sample_bytes * stack->sample_bytes)
        return true;
    // With three standard errors and not four, one refreshed cache in 2,000 would be blamed.
    if (net < shape.gain / 3 ||
        (handover->variance > 0 && net * net < 16 * (variance + handover->variance)))
        return net < shape.gain * 2 / 3 && cells <= recorded;

    double samples = lesser(net * net / variance, net / search->least_bytes * LEAKS_MIN_SAMPLES);
    if (samples < LEAKS_MIN_SAMPLES) {
        if (!*wait && samples >= MIN_THIN_SAMPLES)
            *wait = (int64_t)((double)window * (2 * LEAKS_MIN_SAMPLES / samples - 1));
        return false;
    }
    struct leaks *leaks = &search->leaks;
    if (allocator_reserve(&search->arena->allocator, &leaks->items, &leaks->capacity,
                          leaks->count + 1, sizeof *leaks->items))
        leaks->items[leaks->count++] = (struct leak){
            stack, window, shape.gain, greater(2 * poisson_square_root(variance), shape.bend)};
    return true;
}

// The longest window gives the best figures.
static void examine(struct search *search, const struct levels_stack *stack) {
    int64_t wait = 0;
    measure(search, stack);
    for (size_t cells = search->levels->cell_count; cells > 0; cells--)
        if (judge(search, stack, &search->survivors, cells, &wait) ||
            judge(search, stack, &search->highs, cells, &wait))
            return;
    if (wait && (search->leaks.thin_count++ == 0 || wait < search->leaks.thin_wait))
        search->leaks.thin_wait = wait;
}

struct leaks leaks_find(struct arena *arena) {
    struct search *search = ARENA_NEW(arena, struct search, 1);
    const struct levels *levels = levels_gather(arena);
    if (!search || !levels)
        return (struct leaks){0};
    // Mappings and large blocks are all recorded, and are held to the same least amount.
    int64_t rate = settings.heap_rate ? settings.heap_rate : SETTINGS_DEFAULT_HEAP_RATE;
    search->least_bytes = LEAKS_MIN_SAMPLES * (double)smaller(rate, SETTINGS_DEFAULT_HEAP_RATE);
    search->arena = arena;
    search->levels = levels;
    for (size_t i = 1; i < levels->count; i++, task_pace())
        if (levels->stacks[i].held * LEAKS_MIN_SAMPLES >= search->least_bytes * MIN_THIN_SAMPLES &&
            stacks_leaf(levels->stacks[i].stack) != FRAME_EARLIER_OBJECTS)
            examine(search, &levels->stacks[i]);
    for (size_t i = 1; i < levels->count; i++)
        search->leaks.untested += levels->stacks[i].untested;
    return search->leaks;
}
