// What the history gives up when it is too large. Nothing here yields.
//
// Neighbouring intervals are merged first, old and uneventful ones before others. The top of a
// spike of memory is never merged away. Then the part that is furthest over its share loses detail:
// the tables of events have their small changes folded, and those of samples are coarsened.
#pragma once

#include "shim/report/history/history.h"

// Merges the two intervals whose boundary matters least.
SERVER_ONLY void shrink_by_a_point(struct history *history);

// `extra` is the memory that each part takes besides its packed changes: that of its rows.
SERVER_ONLY void shrink_to(struct history *history, size_t budget, size_t extra[HISTORY_PARTS]);

// A row that only the history needs, with its place in the cursor and in the index, and with the
// two nodes that a stack commonly shares with no other.
enum { SHRINK_ROW_SIZE = 320 };
