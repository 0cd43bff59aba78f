// Files, lines and inlined functions, from DWARF 2 to 5.
//
// Only the compilation units that hold a target are read. Nothing in the file is trusted: every
// read goes through a cursor, nothing recurses, and every loop spends from the image's budget.
#pragma once

#include "shim/symbols/image.h"
#include "shim/symbols/targets.h"

// Sets each target's `frames` and `is_complete`, for as long as the budget lasts. `shared` is dwz's
// file, or closed. False if something was damaged: a damaged unit gives no frames at all.
SERVER_ONLY bool dwarf_describe(struct image *image, struct image *shared,
                                const struct targets *targets);
