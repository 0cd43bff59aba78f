// How the block and mutex profiles sample: long delays always, and short ones in proportion to
// their length, with a weight that makes up for the rest. So neither length is favoured.
#pragma once

#include "shim/base/local.h"
#include "shim/profiles/store/counters.h"
#include "shim/stack/capture.h"

// Records the calling thread's stack, if the delay is sampled. The event stands for `events` like
// it, and also counts `untimed` others that took no time. A row's count is in units of
// 1/COUNTERS_ONE, and its amount is in nanoseconds.
SIGNAL_SAFE static inline void delay_record(struct counters *table, uint64_t label, int64_t delay,
                                            int64_t always_kept, int64_t events, int64_t untimed) {
    int64_t count = COUNTERS_ONE;
    if (delay < always_kept) {
        if (delay <= 0 || (int64_t)local_below((uint64_t)always_kept) >= delay)
            return;
        count = COUNTERS_ONE * always_kept / delay;
        delay = always_kept;
    }
    stack_id stack = capture_here(0);
    counters_record(table, stack, (struct counters_label){{label}},
                    count * events + untimed * COUNTERS_ONE, delay * events);
    stacks_release(stack);
}
