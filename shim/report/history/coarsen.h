// Makes a list of changes to a table of samples shorter, by cutting rare stacks back to callers
// that they share.
//
// Samples of one piece of work seldom have equal stacks, so folding the smallest rows would lose
// it. Here a function keeps its exact cumulative time, under the same callers, if that is at least
// the grain. The rest goes to FRAME_OTHER_STACKS under the nearest function that has so much.
#pragma once

#include "shim/report/history/intervals.h"

// Gives changes the ids of other rows, which it makes if need be; combine the list afterwards. Rows
// that differ only in their labels become one, which keeps the bits `essential` of its first word.
// True if any stack has lost a function. It does not yield.
//
// A function also counts as common if it is so in `neighbours`. That keeps the edge of a burst
// whose rest is in the next interval.
SERVER_ONLY bool coarsen(struct counters *table, uint64_t essential, struct change *changes,
                         size_t count, int64_t grain, const struct intervals_reader neighbours[2]);
