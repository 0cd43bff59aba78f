// Changes to the live settings. Each bears its time, so that the latest wins in every process, in
// whatever order they reach it. A forked child keeps what its parent knew.
#pragma once

#include "shim/base/config/settings.h"

enum { RATES_ROWS = 32 };

// By row of settings_table.
struct rates {
    struct rates_change {
        int64_t value;
        int64_t time; // 0 if there is no change
    } rows[RATES_ROWS];
};

// Makes the changes that are newer than this process's own, and valid.
SERVER_ONLY void rates_apply(const struct rates *rates);

// Notes changes that were meant for the whole group, and so for those who join it later.
SERVER_ONLY void rates_remember(const struct rates *rates);
SERVER_ONLY const struct rates *rates_of_group(void);
