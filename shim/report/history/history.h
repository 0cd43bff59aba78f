// What the counters were at earlier moments.
//
// About once a second the server adds a point, with the rows that have changed since the last one.
// A table's past is its last recorded state less the changes since. When the budget is used up,
// neighbouring intervals are merged, old and uneventful ones first, and then small changes are
// folded. Only the server thread uses this, nothing here yields, and a forked child starts afresh.
#pragma once

#include "shim/report/history/changes.h"

enum history_table { HISTORY_HEAP, HISTORY_MMAP, HISTORY_MUTEX, HISTORY_BLOCK, HISTORY_CPU };
extern struct counters *const history_tables[CHANGES_TABLES];

// The CPU samples that are taken while nobody is asking.
extern struct counters history_cpu_counters;

enum { HISTORY_MAX_POINTS = 1024 };

struct history_point {
    int64_t time; // on the monotonic clock
    int64_t cpu_time, resident, heap, threads, lock_delay;
    // Of the interval that ends here.
    int64_t cpu_period; // 0 if no CPU samples were taken
    uint32_t end;       // of its changes, among all
    uint32_t is_folded;
};

struct history {
    struct history_point *points; // oldest first
    size_t count;
    struct change *changes;
};

// It is good until the next yield.
SERVER_ONLY const struct history *history_get(void);

// Adds a point, and fills in its lock delay. The first one is the start, and has no changes.
SERVER_ONLY void history_add(struct history_point point);

// While `visit` runs, which must not yield, the history is a copy with at most this many changes.
SERVER_ONLY void history_visit_coarse(struct arena *arena, size_t max_changes,
                                      void (*visit)(void *context), void *context);

// Two points, by their indexes.
struct history_span {
    size_t first, last;
};

// The points just outside `from` and `to`, or the nearest one if those are equal. There must be
// one.
SERVER_ONLY struct history_span history_find(const struct history_point *points, size_t count,
                                             int64_t from, int64_t to);

// What a table gained over a span, or if the span is one point, what it held then. NULL if there is
// no memory.
SERVER_ONLY struct snapshot *history_snapshot(struct arena *arena, enum history_table table,
                                              snapshot_reader *read, struct history_span span);
