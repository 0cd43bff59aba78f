// Says in a profile how far the budget has thinned its samples: see process/budget.h.
#pragma once

#include "shim/report/report.h"

// Adds the label `one_in`, if the row was thinned.
SERVER_ONLY kinds_label thinning_label;

// The mean of the rates that the heap's samples have had, since the start.
SERVER_ONLY int64_t thinning_heap_rate(struct arena *arena);

// Comments on the rate that these rows really had, and on the margin of their total if they are the
// report's own. A heap profile's period becomes that rate.
SERVER_ONLY void thinning_annotate(const struct report *report, const struct snapshot *rows);
