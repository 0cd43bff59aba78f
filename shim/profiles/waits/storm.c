#include "shim/profiles/waits/storm.h"

#include "shim/profiles/waits/delay.h"
#include "shim/profiles/waits/wait.h"

_Static_assert((int)WAIT_FUTEX < THREAD_UNTIMED_KINDS, "each kind in the block profile is counted");

// A thread's untimed waits of one kind are divided into runs, and a random one from each run stands
// for all of it. Runs grow with the count, which is therefore never wrong by more than this part.
enum { RUN_PART = 32, LONGEST_RUN = 16384 };

static _Atomic bool has_happened;

void storm_count_wait(struct thread *thread, int64_t now) {
    struct thread_storm *storm = &thread->storm;
    if (now - storm->window_start > STORM_WINDOW) {
        storm->window_start = now;
        storm->window_waits = 0;
    } else if (++storm->window_waits == STORM_WAITS &&
               budget_governs(settings.is_block_rate_given)) {
        storm->until = now + STORM_TIME;
        has_happened = true;
    }
}

// The length of the run that has this wait. It is a power of two, and runs are aligned to it.
static uint32_t run_length(uint32_t number) {
    uint32_t length = 1U << (31 - __builtin_clz(number / RUN_PART | 1));
    return length < LONGEST_RUN ? length : LONGEST_RUN;
}

void storm_record(struct thread *thread, int kind, int64_t since, int64_t delay) {
    uint32_t events = 1;
    if (delay == 0) {
        struct thread_untimed *untimed = &thread->storm.untimed[kind];
        events = run_length(untimed->next_sample);
        uint32_t next_run = (untimed->next_sample | (events - 1)) + 1;
        untimed->next_sample = next_run + (uint32_t)local_below(run_length(next_run));
    }
    if (settings.block_rate && !(delay && wait_count_rest(thread, kind, since, since + delay)))
        delay_record(&wait_counters, (uint64_t)kind, delay, 0, events, 0);
}

bool storm_has_happened(void) {
    return has_happened;
}
