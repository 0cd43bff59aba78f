// Finds the stacks whose memory keeps growing.
//
// A stack's growth is measured in two ways. Its survivors are the live samples that have far
// outlived any that it freed: they show a small leak beside large churn, even in the same stack.
// Its highs are the amounts by which its level passed every earlier one: they show mappings,
// buffers that are replaced by larger ones, and leaks that sometimes free.
//
// Either is a leak if it came throughout some window, evenly or in steps, and the next step is not
// overdue. But memory that other stacks lost meanwhile may only have changed hands, as it does in a
// cache that one stack fills and another refreshes. A leak must gain more than that.
#pragma once

#include "shim/base/clock.h"
#include "shim/report/history/levels.h"

// No leak is found in less time than this, or with fewer samples.
#define LEAKS_SHORTEST_WINDOW (8 * SECOND)
enum { LEAKS_MIN_SAMPLES = 8 };

struct leak {
    const struct levels_stack *of;
    int64_t window; // the time over which it has grown
    double bytes;   // gained in that time
    double margin;  // of the bytes: two standard errors, or how far its steps are from a line
};

struct leaks {
    struct leak *items;
    size_t count, capacity;
    // Stacks that look like leaks and have too few samples, and how long the best of them needs.
    size_t thin_count;
    int64_t thin_wait;
    double untested; // the bytes of old objects that no full collection has met
};

SERVER_ONLY struct leaks leaks_find(struct arena *arena);
