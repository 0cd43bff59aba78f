// Replies for scrapers such as Alloy, which subtract each reply from the next, sample by sample.
// So a sample's counters must never fall, and must never gain what another sample has shown.
//
// A cursor on the table gives each row's growth since the last scrape. That growth is added to the
// sample that the row is in now, be it the row's own or `[other stacks]`. A sample that has to make
// way vanishes, and a comment gives the total of such samples. Any that appears after that starts
// from zero under a new `generation` label, so a scraper never takes it for one that it remembers.
//
// Each process keeps this for itself, so it outlasts a change of leader.
#pragma once

#include "shim/report/producer.h"

// Waits until no other scrape of the report's table is being folded. NULL if there is no memory.
// Otherwise scrape_end must follow.
SERVER_ONLY struct scrape *scrape_begin(struct report *report);

// What a row has gained since the last scrape, in bytes or time.
SERVER_ONLY int64_t scrape_growth(const struct scrape *scrape, const struct snapshot_row *row);

// A row's score, changed so that the samples which scrapers know seldom vanish. It is negative if
// the row has nothing to show.
SERVER_ONLY float scrape_favour(const struct scrape *scrape, const struct snapshot_row *row);

// Turns the producer's latest sample, which stands for these rows, into what scrapers are to see.
SERVER_ONLY void scrape_subtract(struct scrape *scrape, struct producer *producer,
                                 const struct snapshot_row *rows, size_t count);

// Moves the cursor, unless memory ran out, and lets the next scrape in. The first `kept` rows of
// the snapshot have samples of their own.
SERVER_ONLY void scrape_end(struct scrape *scrape, size_t kept);
