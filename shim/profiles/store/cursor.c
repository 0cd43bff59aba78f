#include "shim/profiles/store/cursor.h"

enum { CATCH_ALL_ROWS = COUNTERS_END - COUNTERS_OVERFLOW };

static SERVER_STATE struct cursor *cursors;

static size_t index_of(uint32_t id) {
    return id < COUNTERS_LIMIT ? id + CATCH_ALL_ROWS : id - COUNTERS_OVERFLOW;
}

void cursor_open(struct cursor *cursor, struct counters *table, struct allocator *allocator) {
    *cursor = (struct cursor){table, allocator, .next = cursors};
    cursors = cursor;
}

const struct cursor_row *cursor_get(const struct cursor *cursor, uint32_t id) {
    static const struct cursor_row zeros;
    return index_of(id) < cursor->capacity ? &cursor->rows[index_of(id)] : &zeros;
}

struct cursor_row *cursor_put(struct cursor *cursor, uint32_t id) {
    return allocator_reserve(cursor->allocator, &cursor->rows, &cursor->capacity, index_of(id) + 1,
                             sizeof *cursor->rows)
               ? &cursor->rows[index_of(id)]
               : NULL;
}

// Rows with no mark are not written to, so that their pages need not be resident.
void cursor_clear_marks(struct cursor *cursor) {
    for (size_t i = 0; i < cursor->capacity; i++) {
        struct cursor_row *row = &cursor->rows[i];
        if (row->reclaimed_into || row->is_wanted)
            row->reclaimed_into = row->is_wanted = false;
    }
    cursor->has_reclaimed = false;
}

bool cursor_any_wants(const struct counters *table, uint32_t id) {
    for (const struct cursor *cursor = cursors; cursor; cursor = cursor->next)
        if (cursor->table == table && cursor_get(cursor, id)->is_wanted)
            return true;
    return false;
}

void cursor_move_row(struct cursor *cursor, uint32_t id, uint32_t into) {
    if (index_of(id) >= cursor->capacity)
        return;
    struct cursor_row *gone = &cursor->rows[index_of(id)];
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++) {
        int64_t *sum = &cursor->rows[index_of(into)].values[column]; // it may wrap around
        *sum = (int64_t)((uint64_t)*sum + (uint64_t)gone->values[column]);
        gone->values[column] = 0;
    }
}

void cursor_note_reclaimed(const struct counters *table, uint32_t id, uint32_t into) {
    for (struct cursor *cursor = cursors; cursor; cursor = cursor->next) {
        if (cursor->table != table || index_of(id) >= cursor->capacity)
            continue;
        cursor_move_row(cursor, id, into);
        struct cursor_row *gone = &cursor->rows[index_of(id)];
        // If the id has been used twice since the reader last looked, it knows only the first row.
        *gone = (struct cursor_row){.reclaimed_into =
                                        gone->reclaimed_into ? gone->reclaimed_into : into};
        cursor->has_reclaimed = true;
    }
}
