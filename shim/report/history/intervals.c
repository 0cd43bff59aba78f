// A change is five varints: its id and table, and its values in zigzag form. Most take 9 to 18
// bytes.
#include "shim/report/history/intervals.h"

#include "shim/support/varint.h"

#include <string.h>

enum { TABLE_BITS = 3, LARGEST_CHANGE = (1 + SNAPSHOT_VALUES) * VARINT_LARGEST };
_Static_assert(CHANGES_TABLES <= 1 << TABLE_BITS, "a table's number fits");

// A longer working list gives its memory back after use.
enum { KEPT_CAPACITY = 1024 };

static SERVER_STATE struct intervals_list list;
static SERVER_STATE struct arena arena;

static struct intervals_reader read_between(const struct history *history, size_t start,
                                            size_t end) {
    return start < end
               ? (struct intervals_reader){history->bytes + start, .end = history->bytes + end}
               : (struct intervals_reader){0};
}

struct intervals_reader intervals_read(const struct history *history, size_t point,
                                       enum history_table table) {
    enum history_part part = history_part_of(table);
    return read_between(history, intervals_start(history, point, part),
                        history->points[point].ends[part]);
}

bool intervals_next(struct intervals_reader *reader) {
    uint64_t word;
    if (!varint_read(&reader->next, reader->end, &word))
        return false;
    reader->change.table = word & ((1 << TABLE_BITS) - 1);
    reader->change.id = (uint32_t)(word >> TABLE_BITS);
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++) {
        varint_read(&reader->next, reader->end, &word);
        reader->change.values[column] = (int64_t)(word >> 1 ^ -(word & 1));
    }
    return true;
}

// Returns the size.
static size_t write_change(uint8_t *bytes, const struct change *change) {
    uint8_t *next = varint_write(bytes, (uint64_t)change->id << TABLE_BITS | change->table);
    for (size_t column = 0; column < SNAPSHOT_VALUES; column++) {
        uint64_t word = (uint64_t)change->values[column];
        next = varint_write(next, word << 1 ^ -(word >> 63));
    }
    return (size_t)(next - bytes);
}

bool intervals_reserve(void) {
    if (!arena.allocator.grow)
        arena_start(&arena);
    return allocator_reserve(&arena.allocator, &list.changes, &list.capacity, list.count + 1,
                             sizeof *list.changes);
}

struct intervals_list *intervals_unpack(const struct history *history, size_t first, size_t last) {
    struct intervals_reader reader =
        read_between(history, intervals_start(history, first, 0), intervals_end(history, last));
    for (list.count = 0; intervals_reserve(); list.changes[list.count++] = reader.change)
        if (!intervals_next(&reader))
            return &list;
    return NULL;
}

// Gives the bytes from `start` to the end of the interval at `last` a new size.
static void resize(struct history *history, size_t start, size_t last, size_t size) {
    size_t end = intervals_end(history, last), total = intervals_end(history, history->count - 1);
    if (total > end)
        memmove(history->bytes + start + size, history->bytes + end, total - end);
    for (size_t point = last + 1; point < history->count; point++)
        for (size_t part = 0; part < HISTORY_PARTS; part++)
            history->points[point].ends[part] += (uint32_t)(start + size - end);
}

static void remove_points(struct history *history, size_t first, size_t count) {
    history->count -= count;
    memmove(history->points + first, history->points + first + count,
            (history->count - first) * sizeof *history->points);
}

bool intervals_pack(struct history *history, size_t first, size_t last) {
    size_t start = intervals_start(history, first, 0), size = 0, i = 0;
    for (const struct change *change = list.changes; change < list.changes + list.count; change++)
        size += write_change((uint8_t[LARGEST_CHANGE]){0}, change);
    size_t later = intervals_end(history, history->count - 1) - intervals_end(history, last);
    if (!allocator_reserve(history->allocator, &history->bytes, &history->capacity,
                           start + size + later, 1))
        return false;
    resize(history, start, last, size);
    for (enum history_part part = 0; part < HISTORY_PARTS; part++) {
        for (; i < list.count && history_part_of(list.changes[i].table) == part; i++)
            start += write_change(history->bytes + start, &list.changes[i]);
        history->points[last].ends[part] = (uint32_t)start;
    }
    remove_points(history, first, last - first);
    if (list.capacity > KEPT_CAPACITY) {
        arena_release(&arena);
        list = (struct intervals_list){0};
    }
    return true;
}

void intervals_drop_oldest(struct history *history) {
    resize(history, 0, 1, 0);
    remove_points(history, 0, 1);
    memset(history->points->ends, 0, sizeof history->points->ends);
}
