#include "shim/report/history/collected.h"

#include "shim/support/extremes.h"

// V8 lets a heap grow fourfold between collections, and sampling may have missed its start.
enum { MOST_UNTESTED = 16, LEAST_SAMPLES = 6 };

// A Map that grows discards as much in tables as it holds in its last one.
bool collected_keeps_its_objects(const struct levels_stack *stack) {
    return stack->held > 0 && stack->freed < stack->held / 3;
}

// What other stacks have lost in these cells, beyond chance. A full cache that was filled by one of
// them, or before sampling began, seems to grow for as long as it takes to replace its entries.
static double lost_by_others(const struct levels *levels, const struct levels_stack *stack,
                             size_t cells) {
    double lost = 0;
    for (const struct levels_stack *other = levels->stacks; other < levels->stacks + levels->count;
         other++) {
        double highest = other->held;
        for (size_t i = 1; other != stack && other->is_collected && i <= cells; i++)
            highest = greater(highest, other->cells[i].level);
        double fall = highest - other->held;
        lost += fall * fall > 9 * (highest + other->held) * other->sample_bytes ? fall : 0;
    }
    return lost;
}

// A cache's survivors are all recent too, but take the place of others. Those that went weigh
// most in the error, so that chance hardly ever makes a cache rise.
static bool has_risen(const struct levels *levels, const struct levels_stack *stack, size_t cells,
                      double least) {
    double rise = stack->held - stack->cells[cells].level, came = 0;
    for (size_t i = 0; i <= cells; i++)
        came += stack->cells[i].survivors;
    double went = greater(came - rise, 0);
    return rise >= least &&
           rise * rise >= LEAST_SAMPLES * (rise + 8 * went) * stack->sample_bytes &&
           lost_by_others(levels, stack, cells) <= rise * 2 / 3;
}

bool collected_confirm(const struct levels *levels, const struct levels_stack *stack, size_t cells,
                       int64_t end, double gain) {
    size_t recorded = (size_t)smaller((int64_t)cells, (int64_t)levels->recorded_cells);
    if (collected_keeps_its_objects(stack) &&
        has_risen(levels, stack, recorded, gain / MOST_UNTESTED))
        return true;
    // The rise must have gone on since a collection in the window, other than the latest ones.
    int64_t recent = end + (levels->ages[cells] - end) / 4;
    for (size_t i = 0; i < recorded; i++)
        if (levels->ages[i] >= recent && stack->cells[i].was_collected)
            return has_risen(levels, stack, i, gain / 8);
    return false;
}
