// Keeps a profile within what fleet scrapers accept, by folding its smallest stacks into a made-up
// row, `[other stacks]`, one for each process. Every column keeps its total, and a comment says
// what was folded.
//
// Scrapers subtract one cumulative profile from the next, so there no row may fall or vanish. For
// that a ledger remembers what earlier scrapes showed. A row once shown stays. The last sixteenth
// of the room is kept for stacks that grow large later, and when one of them gets a row, what it
// had counted until then stays in the made-up row.
#pragma once

#include "encoder/profile.h"
#include "encoder/support/index.h"

// Pyroscope's defaults.
enum { TRIM_SAMPLES = 16000, TRIM_BYTES = 4 << 20 };

// One for each cumulative profile. Start it as `{.allocator = allocator}`, with an allocator that
// outlives the requests. Its size follows the number of rows, and tasks may share it.
struct trim_ledger {
    struct allocator *allocator;
    struct trim_entry *entries;
    size_t count, capacity;
    struct index index;
    uint32_t scrapes;
};

struct trim_options {
    size_t samples; // 0 is TRIM_SAMPLES
    size_t bytes;   // of pprof_write's output before compression; 0 is TRIM_BYTES
    // Or NULL. With one, the first two columns are taken to be counters. Give it every whole
    // scrape, small ones too, and neither deltas nor profiles of a part of the group.
    struct trim_ledger *ledger;
    bool lacks_processes; // some that are alive did not answer, so their rows may come back
};

// `profile` itself if nothing has to change, else a new one from the same allocator; NULL if there
// is no memory. A stack's size is its share of the column of bytes or time in which it is largest.
// `options` may be NULL.
const struct profile *trim_profile(const struct profile *profile,
                                   const struct trim_options *options);
