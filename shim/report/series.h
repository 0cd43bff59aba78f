// What scrapers have been shown of a table. They subtract each scrape from the next, row by row, so
// a row's counters must never fall, and must never gain what was already counted in another row.
//
// So each scrape hands out only the growth since the last. A stack's growth goes to its own row if
// it has one in this scrape, and otherwise to `[other stacks]`. A row that loses its place
// vanishes, and a comment gives the total of such rows. If its stack gets a row again, that starts
// from zero under a new `generation` label.
//
// Each process keeps its own series, so they outlast a change of leader.
#pragma once

#include "shim/report/report.h"

// Waits until no other scrape is using the report's table, and then reads it afresh. NULL if there
// is no memory. Otherwise series_end must follow.
SERVER_ONLY struct series *series_begin(struct report *report);

// After the rows that another process is to show have been dropped, if there were any.
SERVER_ONLY void series_take_inherited(struct series *series, bool has_all);

// True if there has been an earlier scrape.
SERVER_ONLY bool series_has_past(const struct series *series);

// What a row has gained since then, in its column of bytes or time.
SERVER_ONLY int64_t series_growth(const struct series *series, const struct snapshot_row *row);

// True if that scrape showed the row.
SERVER_ONLY bool series_is_shown(const struct series *series, const struct snapshot_row *row);

// Changes a row's sample into what scrapers are to see of it.
SERVER_ONLY void series_adjust(struct series *series, const struct snapshot_row *row,
                               struct report_sample *described);

// Records that the first `shown_count` rows of the snapshot were shown, and lets the next scrape
// in. Sets the counters of `others`, the catch-all row.
SERVER_ONLY void series_end(struct series *series, size_t shown_count, struct snapshot_row *others);
