// How the block and mutex profiles sample: long delays always, and short ones in proportion to
// their length, with a weight that makes up for the rest. So neither length is favoured.
#pragma once

#include "shim/base/clock.h"
#include "shim/base/local.h"
#include "shim/process/budget.h"
#include "shim/process/self.h"
#include "shim/profiles/store/counters.h"
#include "shim/profiles/waits/contention.h"
#include "shim/stack/capture.h"

// By default, no sample stands for a shorter delay than this.
#define DELAY_USUAL (10 * MICROSECOND)

// Even the slowest sample is a small part of a delay this long.
#define DELAY_NEVER_THINNED (100 * MILLISECOND)

// Adds to the row of the calling thread's stack.
SIGNAL_SAFE static inline void delay_add(struct counters *table, struct counters_label label,
                                         int64_t count, int64_t delay, bool is_governed) {
    struct budget_timer timer = budget_start();
    stack_id stack = capture_here(0);
    counters_record(table, stack, label, count, delay);
    stacks_release(stack);
    budget_stop(timer, is_governed ? BUDGET_OTHERS : BUDGET_NONE);
}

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
    if (!self_is_active())
        return;
    bool is_governed =
        delay < DELAY_NEVER_THINNED &&
        budget_governs(table == &contention_counters ? settings.is_mutex_fraction_given
                                                     : settings.is_block_rate_given);
    uint64_t worth = (uint64_t)delay / DELAY_USUAL + (uint64_t)events;
    int64_t one_in = is_governed ? (int64_t)budget_draw(BUDGET_OTHERS, (uintptr_t)table + label,
                                                        (uint64_t)delay, worth)
                                 : 1;
    if (one_in)
        delay_add(table, counters_thinned(label, (uint64_t)one_in),
                  (count * events + untimed * COUNTERS_ONE) * one_in, delay * events * one_in,
                  is_governed);
}
