// What one reader has already taken from a table, row by row, so that it can subtract.
//
// Rows know nothing of their readers. When a row is reclaimed, its counts move to a catch-all row,
// and every cursor moves its own copy of them there too. So no reader counts anything twice. A
// cursor lasts as long as the process, and a forked child has none.
#pragma once

#include "shim/profiles/store/snapshot.h"

struct cursor_row {
    int64_t values[SNAPSHOT_VALUES];
    uint32_t reclaimed_into; // where the values went, if the row with this id has been reclaimed
    bool is_wanted;          // the reader asks that the row not be reclaimed to save memory
};

struct cursor {
    struct counters *table;
    struct allocator *allocator;
    struct cursor_row *rows; // the catch-all rows, and then the others by id
    size_t capacity;
    bool has_reclaimed; // some row has `reclaimed_into`
    struct cursor *next;
};

// Starts at zero for every row.
SERVER_ONLY void cursor_open(struct cursor *cursor, struct counters *table,
                             struct allocator *allocator);

// All zeros for a row that the reader has not met.
SERVER_ONLY const struct cursor_row *cursor_get(const struct cursor *cursor, uint32_t id);

// The row, for changing it; NULL if there is no memory. It may move at the next call.
SERVER_ONLY struct cursor_row *cursor_put(struct cursor *cursor, uint32_t id);

// Clears `reclaimed_into` and `is_wanted` in every row.
SERVER_ONLY void cursor_clear_marks(struct cursor *cursor);

// For a table's only reader, which has reclaimed a row itself and needs no news of that.
SERVER_ONLY void cursor_move_row(struct cursor *cursor, uint32_t id, uint32_t into);

// For reclaiming: whether any reader wants a row, and the news that a row has gone into another.
SERVER_ONLY bool cursor_any_wants(const struct counters *table, uint32_t id);
SERVER_ONLY void cursor_note_reclaimed(const struct counters *table, uint32_t id, uint32_t into);
