// The addresses that an entry covers: one range, or a list in either of DWARF's two encodings.
#pragma once

#include "shim/symbols/dwarf/unit.h"

struct ranges {
    uint64_t start, end; // the present one

    const struct unit *unit;
    struct cursor list;
    uint64_t base;
    bool has_single;
};

SERVER_ONLY struct ranges ranges_of(const struct unit *unit, const struct unit_entry *entry);

// Moves to the first range or the next, passing over discarded code. False if there is none.
SERVER_ONLY bool ranges_next(struct ranges *ranges);
