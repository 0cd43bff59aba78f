// The functions of a unit that hold each target, and those inlined into them.
#pragma once

#include "shim/symbols/dwarf/lines.h"
#include "shim/symbols/dwarf/names.h"

// Gives `targets` their frames. Each but the innermost gets the file and line of the call that it
// makes.
SERVER_ONLY void functions_find(struct unit *unit, struct lines *lines, struct names *names,
                                const struct targets *targets);
