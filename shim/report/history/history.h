// What the counters were at earlier moments.
//
// About once a second the server adds a point, with the rows that have changed since the last one.
// A table's past is its last recorded state less the changes since. When the budget is used up, the
// history gives up detail, as shrink.h says. Only the server thread uses this, nothing here yields,
// and a forked child starts afresh.
#pragma once

#include "shim/base/clock.h"
#include "shim/report/history/changes.h"

enum history_table {
    HISTORY_HEAP,
    HISTORY_MMAP,
    HISTORY_MUTEX,
    HISTORY_BLOCK,
    HISTORY_STALLS,
    HISTORY_CPU, // this and the next are the tables of samples
    HISTORY_WALL
};
extern struct counters *const history_tables[CHANGES_TABLES];

// The samples that are taken while nobody is asking.
extern struct counters history_cpu_counters, history_wall_counters;

// The parts of an interval, each with a share of the budget.
enum history_part { HISTORY_EVENTS, HISTORY_CPU_SAMPLES, HISTORY_WALL_SAMPLES, HISTORY_PARTS };

SERVER_ONLY static inline enum history_part history_part_of(size_t table) {
    return table < HISTORY_CPU ? HISTORY_EVENTS : HISTORY_CPU_SAMPLES + (table - HISTORY_CPU);
}

enum { HISTORY_MAX_POINTS = 1024 };

struct history_point {
    int64_t time; // on the monotonic clock
    int64_t cpu_time, threads, heap_peak;
    int64_t survived;                 // see runtime_objects
    int64_t resident;                 // -1 if it can't be read
    int64_t heap, mapped, lock_delay; // the totals of three tables, with delay still owed
    // Of the interval that ends here.
    int64_t heap_rate;
    uint32_t cpu_period;
    uint32_t ends[HISTORY_PARTS];   // of its changes, among all the bytes
    uint32_t grains[HISTORY_PARTS]; // in milliseconds: see coarsen.h
    uint8_t off_tables;             // a bit for each table whose rate was 0
    uint8_t folded_parts;           // a bit for each part that has lost stacks
};

SERVER_ONLY static inline bool history_was_off(const struct history_point *point,
                                               enum history_table table) {
    return point->off_tables >> table & 1;
}

struct history {
    struct history_point *points; // oldest first
    size_t count;
    uint8_t *bytes; // the changes: see intervals.h
    size_t capacity;
    struct allocator *allocator;
};

// It is good until the next yield.
SERVER_ONLY const struct history *history_get(void);

// Adds a point, and fills in its `heap` and `mapped`. The first one is the start, and has no
// changes.
SERVER_ONLY void history_add(struct history_point point);

// While `visit` runs, which must not yield, the history is a copy whose changes take `size` bytes.
SERVER_ONLY void history_visit_coarse(struct arena *arena, size_t size,
                                      void (*visit)(void *context), void *context);

// Two points, by their indexes.
struct history_span {
    size_t first, last;
};

// Times this close are taken for the same: a point's time is given out in milliseconds, and passes
// between two clocks on its way back.
#define HISTORY_TOLERANCE (10 * MILLISECOND)

// The nearest point if `from` and `to` are equal. Otherwise the fewest intervals that cover as much
// of that time as can be, and one at least. There must be two points.
SERVER_ONLY struct history_span history_find(const struct history_point *points, size_t count,
                                             int64_t from, int64_t to);

// What a table gained over a span, or if the span is one point, what it held then. NULL if there is
// no memory.
SERVER_ONLY struct snapshot *history_snapshot(struct arena *arena, enum history_table table,
                                              snapshot_reader *read, struct history_span span);
