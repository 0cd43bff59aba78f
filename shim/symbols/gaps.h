// Code that no symbol's size and no unwind entry covers, as assembly often is.
#pragma once

#include "shim/symbols/image.h"
#include "shim/symbols/targets.h"

// Gives each such target the symbol before it, if no other function starts between them. Otherwise
// its `floor` is the best guess at where its function starts.
SERVER_ONLY void gaps_fill(struct image *image, const struct targets *targets, bool is_stripped);
