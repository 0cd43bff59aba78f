// Where functions begin and end, from the unwind tables, which even a stripped program keeps.
#pragma once

#include "shim/symbols/image.h"
#include "shim/symbols/targets.h"

// Sets each target's `unwind_start`, or else its `floor`.
SERVER_ONLY void extents_find(struct image *image, const struct targets *targets);
