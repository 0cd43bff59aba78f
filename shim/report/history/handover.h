// Memory that has only changed hands: some stacks lose it bit by bit, as others gain it.
#pragma once

#include "shim/report/history/levels.h"

// Of the latest cells.
struct handover {
    bool is_known;
    const struct levels_stack *heir; // the one stack that plainly gained it, or NULL
    double bytes;                    // what any other may have gained
    double variance;
};

SERVER_ONLY struct handover handover_find(const struct levels *levels, size_t cells);
