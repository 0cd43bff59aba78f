#include "shim/report/history/changes.h"

#include "shim/support/sort.h"

enum { AMOUNT = COUNTERS_AMOUNT, LEVEL = COUNTERS_RISING + COUNTERS_AMOUNT, GRADES = 48 };

static void never_pace(void) {}

static int by_row(const void *left, const void *right, void *unused) {
    (void)unused;
    const struct change *first = left, *second = right;
    return first->table != second->table ? SORT_ORDER(first->table, second->table)
                                         : SORT_ORDER(first->id, second->id);
}

size_t changes_combine(struct change *changes, size_t count) {
    sort(&(struct allocator){.pace = never_pace}, changes, count, sizeof *changes, by_row, NULL);
    size_t kept = 0;
    for (size_t i = 0; i < count;) {
        struct change sum = changes[i++];
        for (; i < count && by_row(&sum, &changes[i], NULL) == 0; i++)
            for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
                sum.values[column] += changes[i].values[column];
        if (sum.values[0] | sum.values[1] | sum.values[2] | sum.values[3])
            changes[kept++] = sum;
    }
    return kept;
}

static double magnitude(int64_t value) {
    return value < 0 ? -(double)value : (double)value;
}

struct changes_totals changes_add_up(const struct change *changes, size_t count) {
    struct changes_totals totals = {0};
    for (const struct change *change = changes; change < changes + count; change++) {
        totals.amounts[change->table] += magnitude(change->values[AMOUNT]);
        totals.levels[change->table] += magnitude(change->values[LEVEL]);
    }
    return totals;
}

double changes_share(const struct changes_totals *totals, const struct change *change) {
    double amount = magnitude(change->values[AMOUNT]) / (totals->amounts[change->table] + 1);
    double level = magnitude(change->values[LEVEL]) / (totals->levels[change->table] + 1);
    return amount > level ? amount : level;
}

// Each grade has half the share of the one before.
static size_t grade_of(const struct changes_totals *totals, const struct change *change) {
    uint64_t scaled =
        (uint64_t)(changes_share(totals, change) * (double)(UINT64_C(1) << (GRADES - 1)));
    return (size_t)__builtin_clzll(scaled | 1) - (64 - GRADES);
}

size_t changes_fold(struct change *changes, size_t count, size_t kept) {
    struct changes_totals totals = changes_add_up(changes, count);
    size_t counts[GRADES] = {0}, cutoff = 0;
    for (size_t i = 0; i < count; i++)
        counts[grade_of(&totals, &changes[i])]++;
    for (; cutoff < GRADES && counts[cutoff] <= kept; cutoff++)
        kept -= counts[cutoff];
    for (size_t i = 0; i < count; i++) {
        size_t grade = grade_of(&totals, &changes[i]);
        if (grade == cutoff && kept > 0)
            kept--;
        else if (grade >= cutoff)
            changes[i].id = COUNTERS_RECLAIMED;
    }
    return changes_combine(changes, count);
}
