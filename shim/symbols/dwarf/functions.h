// The functions of a unit that hold each target, and those inlined into them.
#pragma once

#include "shim/symbols/dwarf/lines.h"
#include "shim/symbols/dwarf/names.h"

// Gives `targets` their frames, each with the place of its call; the innermost has no place yet.
SERVER_ONLY void functions_find(struct unit *unit, struct lines *lines, struct names *names,
                                const struct targets *targets);
