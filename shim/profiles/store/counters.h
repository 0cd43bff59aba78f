// Counters by stack and label: the table behind every profile.
//
// Any thread adds, even in a signal handler, and nobody waits. A row lasts while someone holds it:
// a live allocation, a mapping, an open snapshot. The server thread reclaims the idle rows that
// matter least, and adds their counts to one catch-all row. When the table is full, new stacks
// share the overflow row. So the totals always stay true. A forked child keeps its copy, and tells
// the rows that it inherited by their origin.
#pragma once

#include "shim/base/memory/arena.h"
#include "shim/base/memory/slot_index.h"
#include "shim/process/high_water.h"
#include "shim/stack/stacks.h"

// What it means is up to the recorder: a size, a kind of wait, a thread's name.
struct counters_label {
    uint64_t words[2];
};

// In a table whose samples the budget may thin, the second word is 0, or else says that the row's
// samples were kept only one time in that many. So a row has one rate, in every view of it.
SIGNAL_SAFE static inline struct counters_label counters_thinned(uint64_t first, uint64_t one_in) {
    return (struct counters_label){{first, one_in > 1 ? one_in : 0}};
}

SIGNAL_SAFE static inline uint64_t counters_one_in(struct counters_label label) {
    return label.words[1] ? label.words[1] : 1;
}

// A row's first two columns only ever rise: a count, and an amount such as bytes or time. They are
// what is left of a row when it is reclaimed. The other columns are the recorder's to define.
enum { COUNTERS_COUNT, COUNTERS_AMOUNT, COUNTERS_RISING, COUNTERS_COLUMNS = 7 };

struct counters_row {
    struct slot slot;
    stack_id stack;
    _Atomic uint32_t last_used;    // the table's `births` at the time
    _Atomic uint32_t longest_life; // for the heap: see heap_longest_life
    _Atomic uint32_t born;         // for the heap: that of its first live_record
    struct counters_label label;
    uint64_t origin;       // the identity of the process that made it
    _Atomic int64_t freed; // for a collected heap: the bytes that have died in this row
    _Atomic int64_t values[COUNTERS_COLUMNS];
};

// Slots have a size that is a power of two.
enum { COUNTERS_ROW_SIZE = 128 };

// Rows have ids below the limit. The three that have no stack come after it.
enum {
    COUNTERS_LIMIT = 1 << 18,
    COUNTERS_OVERFLOW = COUNTERS_LIMIT, // the stacks that came when the table was full
    COUNTERS_RECLAIMED,                 // what is left of the rows that were reclaimed
    COUNTERS_INHERITED,                 // in a forked child, its ancestors' share of those two
    COUNTERS_END,
};

struct counters {
    struct slots rows;
    struct slot_index by_key;
    struct high_water mark;
    _Atomic uint32_t births; // rows made so far: the clock that says which are recent
    uint32_t idle_limit;     // up to this many idle rows are all kept
    struct counters_row stackless[COUNTERS_END - COUNTERS_OVERFLOW];

    // For a table with a peak, or else NULL: a row's share of it, and how that joins another row's.
    int64_t (*peak_of)(const struct counters_row *row);
    void (*merge_peak)(struct counters_row *into, const struct counters_row *row);

    _Atomic bool is_listed;
    struct counters *next;
};

// Somewhat more than a reply can hold.
enum { COUNTERS_IDLE_LIMIT = 20000 };

// Initializes a table that lasts as long as the process.
#define COUNTERS_TABLE(...)                                                                        \
    {                                                                                              \
        .rows = {.size = COUNTERS_ROW_SIZE, .limit = COUNTERS_LIMIT},                              \
        .idle_limit = COUNTERS_IDLE_LIMIT, __VA_ARGS__                                             \
    }

// A table for one request, which goes when the arena does. NULL if there is no memory.
SERVER_ONLY struct counters *counters_create(struct arena *arena);

// The row, made if need be; the overflow row if `stack` is 0 or the table is full. The caller holds
// it, and still holds the stack.
SIGNAL_SAFE struct counters_row *counters_row(struct counters *table, stack_id stack,
                                              struct counters_label label);

// As counters_row, but gives the row's id, and does not hold it.
SERVER_ONLY uint32_t counters_id(struct counters *table, stack_id stack,
                                 struct counters_label label);

// As counters_row, but NULL if there is no such row.
SIGNAL_SAFE struct counters_row *counters_find(struct counters *table, stack_id stack,
                                               struct counters_label label);

SIGNAL_SAFE static inline void counters_hold(struct counters_row *row) {
    slots_hold(&row->slot);
}

SIGNAL_SAFE static inline void counters_release(struct counters_row *row) {
    slots_release(&row->slot);
}

SIGNAL_SAFE static inline void counters_add(struct counters_row *row, size_t column,
                                            int64_t amount) {
    atomic_fetch_add_explicit(&row->values[column], amount, memory_order_relaxed);
}

// Adds to a row's rising columns.
SIGNAL_SAFE void counters_record(struct counters *table, stack_id stack,
                                 struct counters_label label, int64_t count, int64_t amount);

// A sample may stand for part of an event, so some recorders count events in these units.
enum { COUNTERS_ONE = 1024 };

SIGNAL_SAFE static inline int64_t counters_whole(int64_t units) {
    return (units + COUNTERS_ONE / 2) / COUNTERS_ONE;
}

// The id after `id`, or 0; start from 0. The rows without a stack come last. The server thread may
// use a row without holding it until it next yields.
SIGNAL_SAFE uint32_t counters_next(const struct counters *table, uint32_t id);

SIGNAL_SAFE static inline struct counters_row *counters_get(struct counters *table, uint32_t id) {
    return id < COUNTERS_LIMIT ? slots_get(&table->rows, id)
                               : &table->stackless[id - COUNTERS_OVERFLOW];
}

// False for a row that this process inherited.
SIGNAL_SAFE bool counters_is_own(const struct counters_row *row);

// Frees a row if it is idle, and moves what it counted to a row without a stack. Returns that
// row's id, or 0.
SERVER_ONLY uint32_t counters_reclaim(struct counters *table, uint32_t id);

// Calls `visit` with every table that has been used.
SERVER_ONLY void counters_each_table(void (*visit)(struct counters *table));

// In a forked child, with the parent's identity.
HOOK_SAFE void counters_after_fork(uint64_t parent);
