// What each stack has held since the process started, on the heap or in mappings.
//
// Time is cut into cells, from now backward, each longer than the last. So a leak that began
// seconds ago and one that has run for weeks both span many. Levels come from the history, and from
// before it they are worked out from what the rows still say.
#pragma once

#include "shim/base/memory/arena.h"
#include "shim/runtimes/runtime.h"

// Of the heap and of the mappings, the stacks that hold most are followed.
enum { LEVELS_MAX_CELLS = 256, LEVELS_MAX_STACKS = 2048 };

// All in bytes, but the variance.
struct levels_cell {
    float level;         // held at the cell's newer end
    float allocated;     // meanwhile
    float survivors;     // allocated meanwhile, still live, and older than `survivor_age`
    float variance;      // of the survivors, from sampling
    float largest_block; // of the sizes that were first seen meanwhile
    // On a collected heap: old objects from meanwhile that no full collection has tested.
    float untested, untested_variance;
    bool was_collected;
};

// All the rows of one stack, whatever their sizes and rates.
struct levels_stack {
    stack_id stack; // held until the arena is released
    bool is_mapping;
    bool is_small;         // it has never had enough samples to tell a rise or a fall from chance
    double held, variance; // now
    double block_size;     // the mean of those held, or else of the last
    double sample_bytes;   // what sampling adds to the variance, for each byte
    double allocated;      // since the start
    int64_t age;           // of its first sample
    int64_t survivor_age;  // twice the longest life of a sample that it has freed
    struct levels_cell *cells;

    // On a collected heap, the level and the survivors are what has outlived a full collection.
    bool is_collected;
    double freed, untested; // of its old objects
    // The ages of its oldest and newest samples, by `enum runtime_age`.
    int64_t oldest[RUNTIME_AGES], newest[RUNTIME_AGES];
};

struct levels {
    // Cell N lies between ages N and N + 1. One more, of no length, has the level at the start.
    int64_t ages[LEVELS_MAX_CELLS + 1];
    float survived[LEVELS_MAX_CELLS + 1]; // at each age, by the runtime's exact count; or 0
    size_t cell_count, recorded_cells;    // the history covers the first of them
    size_t count;
    // The first is the sum of the small ones, and of the heap's that are not followed.
    struct levels_stack stacks[1 + 2 * LEVELS_MAX_STACKS];
};

// NULL if there is no memory.
SERVER_ONLY struct levels *levels_gather(struct arena *arena);
