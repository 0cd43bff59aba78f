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

// The column before an amount has its count. Returns what is still to be taken.
static int64_t take(int64_t *amount, int64_t wanted) {
    int64_t left = *amount > wanted ? *amount - wanted : 0;
    wanted -= *amount - left;
    double objects = left ? (double)amount[-1] * (double)left / (double)*amount : 0;
    if (objects + 1 < (double)amount[-1] || !left)
        amount[-1] = (int64_t)objects + (left > 0);
    *amount = left;
    return wanted;
}

void changes_remove_excess(int64_t *const *rows, size_t count, int64_t *other,
                           const int64_t excess[SNAPSHOT_VALUES]) {
    for (size_t column = COUNTERS_AMOUNT; column < SNAPSHOT_VALUES; column += COUNTERS_RISING) {
        int64_t wanted = excess[column];
        if (other && wanted > 0)
            wanted = take(&other[column], wanted);
        for (int bits = 1; wanted > 0 && bits < 64; bits++)
            for (size_t i = 0; wanted > 0 && i < count; i++)
                if (rows[i][column] > 0 && rows[i][column] >> bits == 0)
                    wanted = take(&rows[i][column], wanted);
    }
}
