// Finds the stacks whose memory keeps growing. There are two tests, and either is enough.
//
// Survivors: a stack has samples that have far outlived any that it ever freed, and they were born
// at a steady rate. This sees a small leak beside large churn, even in the same stack.
//
// Trend: a stack's level in the history has risen steadily, by more than sampling could explain, to
// above any earlier peak. This sees mappings, growing buffers, and leaks that sometimes free.
#pragma once

#include "shim/base/clock.h"
#include "shim/base/memory/arena.h"
#include "shim/process/frame.h"

// Neither test looks at less time than this, nor passes fewer samples.
#define LEAKS_SHORTEST_WINDOW (8 * SECOND)
enum { LEAKS_MIN_SAMPLES = 8 };

struct leak {
    stack_id stack; // held until the arena is released
    bool is_mapping;
    int64_t window;        // the time over which it has grown
    double objects, bytes; // gained in that time
    double margin;         // of the bytes: two standard errors
};

struct leaks {
    struct leak *items;
    size_t count, capacity;
    // Stacks that look like leaks and have too few samples, and how long the best of them needs.
    size_t thin_count;
    int64_t thin_wait;
};

SERVER_ONLY struct leaks leaks_find(struct arena *arena);

// The two tests. Each adds what it finds, through leaks_add, which ignores a stack that is there.
SERVER_ONLY void survivors_find(struct arena *arena, struct leaks *leaks);
SERVER_ONLY void trends_find(struct arena *arena, struct leaks *leaks, bool in_mappings);
SERVER_ONLY void leaks_add(struct arena *arena, struct leaks *leaks, struct leak leak);
