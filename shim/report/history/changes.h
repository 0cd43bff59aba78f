// Lists of changes to rows: what the history keeps of each interval. Nothing here yields.
//
// A list is in order of table and id, with each row once.
#pragma once

#include "shim/profiles/store/rank.h"

enum { CHANGES_TABLES = 7 };

// What a row's first four columns gained. Those from COUNTERS_RISING on are levels, which may fall.
struct change {
    uint32_t table, id;
    int64_t values[SNAPSHOT_VALUES];
};

// Makes any array into such a list, and returns its length.
SERVER_ONLY size_t changes_combine(struct change *changes, size_t count);

// Adds the smallest changes to each table's COUNTERS_RECLAIMED, leaving about `kept` at most.
SERVER_ONLY size_t changes_fold(struct change *changes, size_t count, size_t kept);

// Ranks each change among those to the same table. Add up a list, and then score its changes.
struct changes_ranks {
    struct rank tables[CHANGES_TABLES];
};
SERVER_ONLY struct changes_ranks changes_add_up(const struct change *changes, size_t count);
SERVER_ONLY float changes_score(const struct changes_ranks *ranks, const struct change *change);

// Undoing a folded gain leaves it in the stacks that made it, so a past state has more than it
// should. This takes `excess` off the amounts of `rows`, which are a profile's columns: off
// `other`, the folded row, unless that is NULL, and then off the smallest.
SERVER_ONLY void changes_remove_excess(int64_t *const *rows, size_t count, int64_t *other,
                                       const int64_t excess[SNAPSHOT_VALUES]);
