// A function's name and first line, which its entry may leave to others, even in another file.
#pragma once

#include "shim/symbols/dwarf/unit.h"
#include "shim/symbols/targets.h"

enum { NAMES_UNITS = 8 };

// The other units that references have led to lately. Start one as zero.
struct names {
    struct unit units[NAMES_UNITS];
    size_t opened;
};

// Sets `name` and `start_line`, for the entry at `offset` in `unit`.
SERVER_ONLY void names_find(struct names *names, struct unit *unit, uint64_t offset,
                            struct target_frame *frame);
