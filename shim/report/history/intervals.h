// The history's changes, packed into one run of bytes. Nothing here yields.
//
// To change some intervals, unpack them into the one working list, edit that, and pack it again.
#pragma once

#include "shim/report/history/history.h"

// Where the interval that ends at this point lies among the bytes.
SERVER_ONLY static inline size_t intervals_end(const struct history *history, size_t point) {
    return history->points[point].ends[HISTORY_PARTS - 1];
}

SERVER_ONLY static inline size_t intervals_start(const struct history *history, size_t point,
                                                 enum history_part part) {
    return part    ? history->points[point].ends[part - 1]
           : point ? intervals_end(history, point - 1)
                   : 0;
}

SERVER_ONLY static inline size_t intervals_size(const struct history *history, size_t point,
                                                enum history_part part) {
    return history->points[point].ends[part] - intervals_start(history, point, part);
}

struct intervals_reader {
    const uint8_t *next, *end;
    struct change change;
};

// For the part of the interval that has this table.
SERVER_ONLY struct intervals_reader intervals_read(const struct history *history, size_t point,
                                                   enum history_table table);

// Moves on to the next change, of any table in that part. False at the end.
SERVER_ONLY bool intervals_next(struct intervals_reader *reader);

struct intervals_list {
    struct change *changes;
    size_t count, capacity;
};

// The working list, with the changes of the intervals that end at `first` and up to `last`. NULL if
// there is no memory.
SERVER_ONLY struct intervals_list *intervals_unpack(const struct history *history, size_t first,
                                                    size_t last);

// Makes room in it for one more change.
SERVER_ONLY bool intervals_reserve(void);

// Puts the working list in place of those intervals, which become one: the points before `last` go.
// If there is no memory, it gives false and changes nothing.
SERVER_ONLY bool intervals_pack(struct history *history, size_t first, size_t last);

// The second point becomes the first.
SERVER_ONLY void intervals_drop_oldest(struct history *history);
