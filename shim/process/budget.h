// PPROF_BUDGET: keeps the samples that nobody has asked for within a share of each thread's time.
//
// A thread times its own samples, and pays for them with the CPU time that it uses. The deeper it
// is in debt, the fewer it takes, and the more each one weighs. The call sites that cost most are
// thinned first. A sample's chance depends only on what came before it, so totals stay unbiased.
#pragma once

#include "shim/base/config/settings.h"
#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>

// Each has its own part of the budget, so that a storm of waits or mappings leaves the heap alone.
enum budget_account { BUDGET_HEAP, BUDGET_OTHERS, BUDGET_ACCOUNTS, BUDGET_NONE = BUDGET_ACCOUNTS };

// True if a recorder's samples are to be thinned. A rate that the user has given is kept.
SIGNAL_SAFE static inline bool budget_governs(bool is_rate_given) {
    return !is_rate_given && settings.budget;
}

// Before a sample: 0 if it is to be dropped, or else the power of two to multiply its weight by.
// Events are of one call site if they have the same `caller`, the same depth of stack, and a `size`
// between the same powers of two, in bytes or nanoseconds. `worth` is how many of the smallest
// samples this one stands for: at least 1.
SIGNAL_SAFE uint64_t budget_draw(enum budget_account account, uint64_t caller, uint64_t size,
                                 uint64_t worth);

// Says whether the call site of this thread's latest draw for the heap keeps what it allocates. One
// that does is thinned last, since the figure of the live heap rests on it.
SIGNAL_SAFE void budget_note_keeping(bool keeps);

// Around a sample. With BUDGET_NONE, the thread does not go into debt for it.
struct budget_timer {
    int64_t began;
    bool is_cpu_time;
};
SIGNAL_SAFE struct budget_timer budget_start(void);
SIGNAL_SAFE void budget_stop(struct budget_timer timer, enum budget_account account);

// For a tick that nobody asked for. Ticks may take half of the budget, and the accounts get less by
// what they take. Returns the time that pays for this one, which is 0 if there is no budget.
SIGNAL_SAFE int64_t budget_charge_tick(int64_t cost);

// Counts other work of ours on a host thread.
SIGNAL_SAFE void budget_note_cost(int64_t cost);

// The time that this process's own threads have spent on our work, as far as it is measured.
SIGNAL_SAFE int64_t budget_spent(void);

// Leaves the calling thread's debts to the next that starts, so that short threads share a budget.
HOOK_SAFE void budget_thread_exiting(void);

HOOK_SAFE void budget_after_fork(void);
