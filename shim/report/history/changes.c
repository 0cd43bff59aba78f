#include "shim/report/history/changes.h"

#include "shim/support/sort.h"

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

struct changes_ranks changes_add_up(const struct change *changes, size_t count) {
    struct changes_ranks ranks = {0};
    for (const struct change *change = changes; change < changes + count; change++)
        rank_add_up(&ranks.tables[change->table], rank_row(change->values, 0, RANK_AGELESS));
    return ranks;
}

float changes_score(const struct changes_ranks *ranks, const struct change *change) {
    return rank_score(&ranks->tables[change->table], rank_row(change->values, 0, RANK_AGELESS));
}

size_t changes_fold(struct change *changes, size_t count, size_t kept) {
    struct changes_ranks ranks = changes_add_up(changes, count);
    struct rank_cutoff cutoff = {0};
    for (size_t i = 0; i < count; i++)
        rank_count(&cutoff, changes_score(&ranks, &changes[i]));
    rank_set_limit(&cutoff, kept);
    for (size_t i = 0; i < count; i++)
        if (!rank_keeps(&cutoff, changes_score(&ranks, &changes[i])))
            changes[i].id = COUNTERS_RECLAIMED;
    return changes_combine(changes, count);
}
