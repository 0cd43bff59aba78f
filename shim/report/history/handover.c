#include "shim/report/history/handover.h"

#include "shim/support/extremes.h"
#include "shim/support/poisson.h"

#include <math.h>

// 0 for a change that is within so many standard errors of the stack's own turnover. Also for one
// that came mostly at once, which has nothing to do with growth throughout a window.
static double if_gradual(const struct levels_stack *stack, double change, double steepest,
                         double replaced, double errors) {
    bool is_sudden = steepest > 0.6 * change && steepest > 4 * stack->sample_bytes + 2 * MIB;
    return !is_sudden && !stack->is_small && !stack->is_collected &&
                   change > errors * poisson_square_root(2 * replaced * stack->sample_bytes)
               ? change
               : 0;
}

// From the stack's highest level, which chance alone puts well above the present one. If it filled
// in one cell, it may have been losing blocks at the same rate there too.
static double fall_of(const struct levels *levels, const struct levels_stack *stack, size_t cells) {
    double fall = 0, steepest = 0, allocated = 0, replaced = 0;
    size_t peak = cells;
    for (const struct levels_cell *cell = stack->cells; cell < stack->cells + cells; cell++) {
        allocated += cell->allocated;
        steepest = greater(steepest, cell[1].level - cell->level);
        if (cell[1].level - stack->held > fall) {
            fall = cell[1].level - stack->held;
            replaced = lesser(allocated, cell[1].level);
            peak = (size_t)(cell + 1 - stack->cells);
        }
    }
    fall = if_gradual(stack, fall, steepest, replaced, 4);
    const struct levels_cell *filling = &stack->cells[peak];
    if (peak == cells || filling[1].level > filling->level / 2)
        return fall;
    double freed = greater(filling->allocated - (filling->level - filling[1].level), 0);
    return lesser(fall + freed, fall * (double)levels->ages[peak + 1] / (double)levels->ages[peak]);
}

static double rise_of(const struct levels *levels, const struct levels_stack *stack, size_t cells) {
    double survivors = 0, steepest = 0, allocated = 0;
    for (const struct levels_cell *cell = stack->cells; cell < stack->cells + cells; cell++) {
        survivors += cell->survivors;
        allocated += cell->allocated;
        steepest = greater(steepest, greater(cell->level - cell[1].level, cell->survivors));
    }
    double rise = stack->held - stack->cells[cells].level;
    rise = greater(if_gradual(stack, rise, steepest, lesser(allocated - rise, stack->held), 2.5),
                   if_gradual(stack, survivors, steepest, 0, 0));
    return rise > 0 && fall_of(levels, stack, cells) < rise / 8 ? rise : 0;
}

// How far a rise may be from a fall of this variance, and still be the same memory.
static double tolerance_of(double fall, double variance) {
    return 3 * poisson_square_root(2 * variance) + fall / 4;
}

// The heir has gained as much as was lost, in blocks of about the same size, and no other stack
// fits nearly as well.
static struct handover with_heir(const struct levels *levels, size_t cells, double fall,
                                 double variance, double block_size) {
    struct handover found = {true, NULL, fall, variance}, none = found;
    double best = INFINITY, second = INFINITY, tolerance = tolerance_of(fall, variance);
    for (const struct levels_stack *stack = levels->stacks; stack < levels->stacks + levels->count;
         stack++) {
        double rise = rise_of(levels, stack, cells), distance = fabs(rise - fall) / tolerance;
        if (rise == 0 || distance > 1)
            continue;
        distance += fabs(stack->block_size - block_size) / greater(stack->block_size, block_size);
        second = lesser(second, greater(best, distance));
        if (distance < best) {
            best = distance;
            found = (struct handover){true, stack, greater(fall - rise, 0), 2 * variance};
        }
    }
    return second > best + 0.3 ? found : none;
}

struct handover handover_find(const struct levels *levels, size_t cells) {
    const struct levels_stack *stack, *end = levels->stacks + levels->count;
    double rises = 0, falls = 0, variance = 0, sizes = 0;
    for (stack = levels->stacks; stack < end; stack++)
        rises += rise_of(levels, stack, cells);
    // One fall, or their sum, that is more than all the rises together has some other cause.
    for (stack = levels->stacks; stack < end; stack++) {
        double fall = fall_of(levels, stack, cells);
        if (fall - rises > tolerance_of(fall, fall * stack->sample_bytes))
            continue;
        falls += fall;
        variance += fall * stack->sample_bytes;
        sizes += fall * stack->block_size;
    }
    return falls == 0 || falls - rises > tolerance_of(falls, variance)
               ? (struct handover){.is_known = true}
               : with_heir(levels, cells, falls, variance, sizes / falls);
}
