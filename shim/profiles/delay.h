// How the block and mutex profiles sample: long delays always, and short ones in proportion to
// their length, with a weight that makes up for the rest. So neither length is favoured.
#pragma once

#include "shim/base/local.h"
#include "shim/stack/tally.h"

// The count is in units of 1/TALLY_ONE.
enum delay_column { DELAY_COUNT, DELAY_NANOSECONDS, DELAY_COLUMNS };

// Records the calling thread's stack, perhaps. The event stands for `events` like it.
HOOK_SAFE static inline void delay_record(struct tally *tally, uint64_t label, int64_t delay,
                                          int64_t always_kept, int64_t events) {
    int64_t count = TALLY_ONE;
    if (delay < always_kept) {
        if (delay <= 0 || (int64_t)local_below((uint64_t)always_kept) >= delay)
            return;
        count = TALLY_ONE * always_kept / delay;
        delay = always_kept;
    }
    struct tally_row *row =
        tally_row(tally, tally_stack_here(tally), (struct tally_label){{label}});
    tally_add(row, DELAY_COUNT, count * events);
    tally_add(row, DELAY_NANOSECONDS, delay * events);
}
