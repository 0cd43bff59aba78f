// A table's numbers at one moment: row ids and values, with no names. Every report starts from one.
//
// Until its arena is released, the rows of a snapshot are not reclaimed, nor are their stacks.
#pragma once

#include "shim/profiles/store/counters.h"

enum { SNAPSHOT_VALUES = 4 };

struct snapshot_row {
    uint32_t id; // in the table
    union {
        float score;    // once it is ranked
        uint32_t point; // in an archive of the history
    };
    int64_t values[SNAPSHOT_VALUES];
};

struct snapshot {
    struct counters *table;
    struct snapshot_row *rows; // in order of id, until they are ranked
    size_t count, capacity;
    struct snapshot *next;
};

// The table's row that `row` was read from.
SERVER_ONLY static inline struct counters_row *snapshot_source(const struct snapshot *snapshot,
                                                               const struct snapshot_row *row) {
    return counters_get(snapshot->table, row->id);
}

SERVER_ONLY static inline bool snapshot_is_empty(const struct snapshot_row *row) {
    return (row->values[0] | row->values[1] | row->values[2] | row->values[3]) == 0;
}

SERVER_ONLY static inline int64_t snapshot_total(const struct snapshot *snapshot, size_t column) {
    int64_t total = 0;
    for (size_t i = 0; i < snapshot->count; i++)
        total += snapshot->rows[i].values[column];
    return total;
}

// An empty snapshot, or NULL. Appending leaves out a row of zeros, and is false if there is no
// memory.
SERVER_ONLY struct snapshot *snapshot_open(struct arena *arena, struct counters *table);
SERVER_ONLY bool snapshot_append(struct arena *arena, struct snapshot *snapshot,
                                 const struct snapshot_row *row);

// Gives a row's values as its profile shows them. `values` starts as zeros.
typedef void snapshot_reader(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]);

// Leaves out the rows whose values are all zero. NULL if there is no memory.
SERVER_ONLY struct snapshot *snapshot_take(struct arena *arena, struct counters *table,
                                           snapshot_reader *read);

// As snapshot_take, but each row has only what it has gained or lost since `earlier`.
SERVER_ONLY struct snapshot *
snapshot_take_since(struct arena *arena, const struct snapshot *earlier, snapshot_reader *read);

// As snapshot_take, but `substitute` gives each row's first columns, in order of id.
typedef void snapshot_substitute(uint32_t id, int64_t columns[SNAPSHOT_VALUES], void *context);
SERVER_ONLY struct snapshot *snapshot_take_as_if(struct arena *arena, struct counters *table,
                                                 snapshot_reader *read,
                                                 snapshot_substitute *substitute, void *context);

// What `read` would give if the row's first columns were these.
SERVER_ONLY void snapshot_read_as_if(const struct counters_row *row, snapshot_reader *read,
                                     const int64_t columns[SNAPSHOT_VALUES],
                                     int64_t values[SNAPSHOT_VALUES]);

// The rising columns as they are.
SERVER_ONLY snapshot_reader snapshot_read_plainly;

// Calls `visit` with every row of every open snapshot.
SERVER_ONLY void snapshot_each_open_row(void (*visit)(struct counters_row *row));
