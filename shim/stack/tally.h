// Counters by stack and label: the table behind every profile.
//
// Any thread adds, even from a signal handler, and nobody waits. Nothing is removed or moved, so a
// pointer to a stack or a row is good for the life of the tally, and counters never fall. When the
// tally is full, new stacks share one row, so the totals stay true. A forked child keeps its copy,
// and tells the rows that it inherited by their origin.
#pragma once

#include "shim/base/pool.h"
#include "shim/process/frame.h"

#include <stdatomic.h>

// Both tables are hash tries: each node has four children, chosen by the next two bits of the hash.
// They grow a node at a time, and take memory only for what they hold.
struct tally_node {
    _Atomic(struct tally_node *) children[4];
    uint64_t hash;
};

struct tally_stack {
    struct tally_node node;
    _Atomic uint32_t row_count;
    uint32_t depth;
    frame frames[];
};

// What it means is up to the recorder: a size, a kind of wait, a thread's name.
struct tally_label {
    uint64_t words[2];
};

enum { TALLY_MOST_VALUES = 7 };

struct tally_row {
    struct tally_node node;
    struct tally_row *older;
    const struct tally_stack *stack;
    struct tally_label label;
    uint64_t origin;                           // the identity of the process that made it
    _Atomic int64_t values[TALLY_MOST_VALUES]; // only the tally's value_count exist
};

struct tally {
    struct pool pool;
    size_t value_count;
    _Atomic(struct tally_node *) stacks, rows;
    _Atomic(struct tally_row *) newest;
    struct tally_row overflow; // has no stack, and is not in the list
};

#define TALLY_LIMIT (64 * MIB)
#define TALLY_OF(count)                                                                            \
    { .pool.limit = TALLY_LIMIT, .value_count = (count) }

// NULL if the tally is full.
SIGNAL_SAFE const struct tally_stack *tally_stack(struct tally *tally, const frame *frames,
                                                  size_t depth);

// The row, made if need be; the overflow row if `stack` is NULL or the tally is full.
SIGNAL_SAFE struct tally_row *tally_row(struct tally *tally, const struct tally_stack *stack,
                                        struct tally_label label);

// The row if it exists, or NULL.
SIGNAL_SAFE struct tally_row *tally_find_row(struct tally *tally, const struct tally_stack *stack,
                                             struct tally_label label);

// The calling thread's stack, as unwind_here gives it.
HOOK_SAFE const struct tally_stack *tally_stack_here(struct tally *tally);

SIGNAL_SAFE static inline void tally_add(struct tally_row *row, size_t column, int64_t amount) {
    atomic_fetch_add_explicit(&row->values[column], amount, memory_order_relaxed);
}

// How many rows there are from `row` to the oldest.
SERVER_ONLY static inline size_t tally_count_from(const struct tally_row *row) {
    size_t count = 0;
    for (; row; row = row->older)
        count++;
    return count;
}

// A sample may stand for part of an event, so counts of events are kept in these units.
enum { TALLY_ONE = 1024 };

SIGNAL_SAFE static inline int64_t tally_whole(int64_t units) {
    return (units + TALLY_ONE / 2) / TALLY_ONE;
}

// Empties the tally. No other thread may be using it.
SERVER_ONLY void tally_release(struct tally *tally);
