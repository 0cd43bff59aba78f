#include "shim/report/history/collected.h"

#include "shim/support/extremes.h"

// V8 lets a heap grow fourfold between collections. A leak that is as old as the sampling may have
// done most of its tested growth before that.
enum { MOST_UNTESTED = 5, MOST_UNTESTED_AT_FIRST = 16, LEAST_SAMPLES = 6 };
#define LEAST_AT_FIRST (12 * MIB)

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

// A full cache that was filled by another stack, or before sampling began, seems to grow for as
// long as it takes to replace its entries. So a rise must be well above what the others have lost,
// and show in the runtime's own count. Without that count, their samples must be dense enough to
// have shown such a loss.
static bool is_net(const struct levels *levels, const struct levels_stack *stack, size_t cells,
                   double rise) {
    double lost = 0, counted = levels->survived[cells];
    for (const struct levels_stack *other = levels->stacks; other < levels->stacks + levels->count;
         other++) {
        if (other == stack || !other->is_collected)
            continue;
        if (counted == 0 && other->held > rise && rise < 2 * LEAST_SAMPLES * other->sample_bytes)
            return false;
        lost += fall_of(levels, other, cells);
    }
    return lost <= rise * (counted > 0 ? 2.0 / 3 : 0.5) &&
           (double)runtime_objects.survived - counted >= rise / 3;
}

// A cache's survivors are all recent too, but take the place of others. Those that went weigh most
// in the error, so that chance hardly ever makes a cache rise.
static bool has_risen(const struct levels *levels, const struct levels_stack *stack, size_t cells,
                      double least) {
    double rise = stack->held - stack->cells[cells].level;
    double went = greater(arrivals(stack, cells) - rise, 0);
    return rise >= least &&
           rise * rise >= LEAST_SAMPLES * (rise + 8 * went) * stack->sample_bytes &&
           is_net(levels, stack, cells, rise);
}

bool collected_confirm(const struct levels *levels, const struct levels_stack *stack, size_t cells,
                       int64_t end, double gain) {
    size_t recorded = (size_t)smaller((int64_t)cells, (int64_t)levels->recorded_cells);
    bool is_first =
        stack->held >= LEAST_AT_FIRST &&
        clock_now() - runtime_objects.sampled_since < stack->oldest[RUNTIME_SURVIVOR] + SECOND &&
        levels->ages[cells] >= stack->oldest[RUNTIME_SURVIVOR];
    if (collected_keeps_its_objects(stack) &&
        has_risen(levels, stack, recorded,
                  gain / (is_first ? MOST_UNTESTED_AT_FIRST : MOST_UNTESTED)))
        return true;
    // The rise must have gone on since a collection in the window, other than the latest ones.
    int64_t recent = end + (levels->ages[cells] - end) / 4;
    for (size_t i = 0; i < recorded; i++)
        if (levels->ages[i] >= recent && stack->cells[i].was_collected)
            return has_risen(levels, stack, i, gain / 8);
    return false;
}
