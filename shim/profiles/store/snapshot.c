// A snapshot does not hold its rows, since that would write to every page of a table that a forked
// child still shares with its parent. Reclaiming holds them instead, for as long as it runs.
#include "shim/profiles/store/snapshot.h"

enum { FIRST_CAPACITY = 16 };

static SERVER_STATE struct snapshot *open_snapshots;

static void close_snapshot(void *snapshot) {
    struct snapshot **link = &open_snapshots;
    while (*link != snapshot)
        link = &(*link)->next;
    *link = (*link)->next;
}

struct snapshot *snapshot_open(struct arena *arena, struct counters *table) {
    struct snapshot *snapshot = ARENA_NEW(arena, struct snapshot, 1);
    struct snapshot_row *rows = ARENA_NEW(arena, struct snapshot_row, FIRST_CAPACITY);
    if (!snapshot || !rows || !arena_on_release(arena, close_snapshot, snapshot))
        return NULL;
    *snapshot = (struct snapshot){table, rows, 0, FIRST_CAPACITY, open_snapshots};
    return open_snapshots = snapshot;
}

bool snapshot_append(struct arena *arena, struct snapshot *snapshot,
                     const struct snapshot_row *row) {
    if (snapshot_is_empty(row))
        return true;
    if (!allocator_reserve(&arena->allocator, &snapshot->rows, &snapshot->capacity,
                           snapshot->count + 1, sizeof *row))
        return false;
    snapshot->rows[snapshot->count++] = *row;
    return true;
}

// Nothing here yields, so no row is reclaimed half way and counted twice.
struct snapshot *snapshot_take_since(struct arena *arena, const struct snapshot *earlier,
                                     snapshot_reader *read) {
    struct snapshot *snapshot = snapshot_open(arena, earlier->table);
    size_t passed = 0;
    for (uint32_t id = 0; snapshot && (id = counters_next(snapshot->table, id));) {
        struct snapshot_row row = {.id = id};
        read(counters_get(snapshot->table, id), row.values);
        if (passed < earlier->count && earlier->rows[passed].id == id) {
            for (size_t i = 0; i < SNAPSHOT_VALUES; i++)
                row.values[i] -= earlier->rows[passed].values[i];
            passed++;
        }
        if (!snapshot_append(arena, snapshot, &row))
            return NULL;
    }
    return snapshot;
}

struct snapshot *snapshot_take(struct arena *arena, struct counters *table, snapshot_reader *read) {
    return snapshot_take_since(arena, &(struct snapshot){.table = table}, read);
}

void snapshot_read_as_if(const struct counters_row *row, snapshot_reader *read,
                         const int64_t columns[SNAPSHOT_VALUES], int64_t values[SNAPSHOT_VALUES]) {
    struct counters_row copy = {.label = row->label, .origin = row->origin};
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
        atomic_init(&copy.values[column], columns[column]);
    read(&copy, values);
}

struct snapshot *snapshot_take_as_if(struct arena *arena, struct counters *table,
                                     snapshot_reader *read, snapshot_substitute *substitute,
                                     void *context) {
    struct snapshot *snapshot = snapshot_open(arena, table);
    for (uint32_t id = 0; snapshot && (id = counters_next(table, id));) {
        struct snapshot_row row = {.id = id};
        int64_t columns[SNAPSHOT_VALUES] = {0};
        substitute(id, columns, context);
        snapshot_read_as_if(counters_get(table, id), read, columns, row.values);
        if (!snapshot_append(arena, snapshot, &row))
            return NULL;
    }
    return snapshot;
}

void snapshot_read_plainly(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    for (size_t column = 0; column < COUNTERS_RISING; column++)
        values[column] = row->values[column];
}

void snapshot_each_open_row(void (*visit)(struct counters_row *row)) {
    for (const struct snapshot *snapshot = open_snapshots; snapshot; snapshot = snapshot->next)
        for (size_t i = 0; i < snapshot->count; i++)
            visit(snapshot_source(snapshot, &snapshot->rows[i]));
}
