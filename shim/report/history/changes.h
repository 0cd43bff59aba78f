// Lists of changes to rows: what the history keeps of each interval. Nothing here yields.
//
// A list is in order of table and id, with each row once.
#pragma once

#include "shim/profiles/store/snapshot.h"

enum { CHANGES_TABLES = 5 };

// To a row's first four columns. Those from COUNTERS_RISING on are levels, which may fall.
struct change {
    uint32_t table, id;
    int64_t values[SNAPSHOT_VALUES];
};

// Makes any array into such a list, and returns its length.
SERVER_ONLY size_t changes_combine(struct change *changes, size_t count);

// Adds the smallest changes to each table's COUNTERS_RECLAIMED, leaving about `kept` at most.
SERVER_ONLY size_t changes_fold(struct change *changes, size_t count, size_t kept);

// The sums of the bytes or time in a list, by table.
struct changes_totals {
    double amounts[CHANGES_TABLES], levels[CHANGES_TABLES];
};
SERVER_ONLY struct changes_totals changes_add_up(const struct change *changes, size_t count);

// The larger of a change's two shares of those sums.
SERVER_ONLY double changes_share(const struct changes_totals *totals, const struct change *change);
