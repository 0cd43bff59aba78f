// Decides which rows matter most in one answer, before any is named.
#pragma once

#include "shim/report/series.h"

// Puts the snapshot's rows in that order, and returns how many of them could have a row of their
// own. `series` is NULL unless this is a scrape.
SERVER_ONLY size_t rank_rows(struct report *report, const struct series *series);
