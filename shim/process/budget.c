#include "shim/process/budget.h"

#include "shim/base/arch.h"
#include "shim/base/clock.h"
#include "shim/base/local.h"
#include "shim/support/hash.h"

#include <stdatomic.h>
#include <sys/resource.h>

// A sample costs more than is timed: the thread has to get its caches back, and to forget the
// sample when the block is freed.
#define UNTIMED_FACTOR 2
#define UNTIMED_COST 300

// In debt, a call site gives about 2^level samples a second. The level starts where one site would
// use the whole budget, and falls by one with each LEVEL_DEBT of the thread's time that is owed.
#define LEVEL_DEBT (32 * MILLISECOND)
#define LARGEST_DEBT (20 * LEVEL_DEBT)
#define MOST_SAVED (256 * MILLISECOND)
enum { LOWEST_LEVEL = -6 };

// Events of 2^LARGE_BITS bytes or nanoseconds and more are favoured by up to this many levels, once
// even rare events are being thinned.
enum { LARGE_BITS = 19, MOST_FAVOUR = 6 };

// The thread's CPU clock is a system call, so it is read only when the debt has grown by a quarter
// of a level, or this long has passed.
#define REVIEW_INTERVAL (64 * MILLISECOND)

// Samples are timed by the monotonic clock, on which one that is preempted seems very long. So it
// counts for LONGEST_TRUSTED at most. After a SLOW one, the next is timed by the CPU clock.
#define SLOW (50 * MICROSECOND)
#define LONGEST_TRUSTED (250 * MICROSECOND)

// A process whose threads mostly sleep may spend as if it kept one processor this busy. Otherwise
// it could afford almost no samples, though they would cost almost nothing. What it has not used of
// that is kept for a while.
#define IDLE_SHARE 0.25
#define IDLE_TIME_KEPT (4 * SECOND)

enum { SITE_BITS = 6, SITES = 1 << SITE_BITS, LARGEST_WORTH = 4096 };
#define COLD_ENOUGH 0.01F

struct ledger {
    int64_t reviewed_at; // by the coarse clock
    int64_t debt;        // in the thread's own time; it is negative for what has been saved
    int64_t sample_debt; // the mean that recent samples have added
    // The worth of the last second's events. A call site counts in two cells, and the smaller is
    // its own, unless it shares both with busier sites.
    float heat[SITES];
};

static THREAD_LOCAL struct {
    struct ledger ledger;
    bool has_inherited;
    int64_t cpu_time, debt;   // at the thread's last review
    long sleeps, preemptions; // when it last drew on idle time
    bool is_slow;
} own;

// Written and read without a lock. A torn copy only thins too much or too little for a moment.
static struct ledger inheritance;

static _Atomic int64_t idle_time_used_until, spent;

static int64_t smaller(int64_t left, int64_t right) {
    return left < right ? left : right;
}

// False of a thread that has been off the processor because others were on it.
static bool mostly_sleeps(void) {
    struct rusage usage = {0};
    KERNEL(getrusage, RUSAGE_THREAD, &usage);
    bool sleeps = usage.ru_nvcsw - own.sleeps >= usage.ru_nivcsw - own.preemptions;
    own.sleeps = usage.ru_nvcsw;
    own.preemptions = usage.ru_nivcsw;
    return sleeps;
}

// How much of `wanted` the process's idle time can pay for.
static int64_t use_idle_time(int64_t wanted, int64_t now) {
    int64_t until = idle_time_used_until;
    int64_t from = until > now - IDLE_TIME_KEPT ? until : now - IDLE_TIME_KEPT;
    int64_t used = smaller((int64_t)((double)wanted / IDLE_SHARE), now - from);
    if (used <= 0 || !mostly_sleeps() ||
        !atomic_compare_exchange_strong(&idle_time_used_until, &until, from + used))
        return 0;
    return (int64_t)((double)used * IDLE_SHARE);
}

static __attribute__((noinline, no_sanitize("thread"))) void review(int64_t now) {
    struct ledger *ledger = &own.ledger;
    if (!own.has_inherited)
        *ledger = inheritance;
    own.has_inherited = true;
    int64_t elapsed = ledger->reviewed_at ? now - ledger->reviewed_at : 0;
    int64_t cpu_time = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
    int64_t earned = cpu_time > own.cpu_time ? cpu_time - own.cpu_time : 0;
    int64_t shortfall = (int64_t)((double)elapsed * IDLE_SHARE) - earned;
    ledger->debt -= earned;
    ledger->debt -= use_idle_time(smaller(shortfall, ledger->debt), now);
    ledger->debt = ledger->debt < -MOST_SAVED ? -MOST_SAVED : smaller(ledger->debt, LARGEST_DEBT);
    float kept = (float)SECOND / (float)(SECOND + earned + (shortfall > 0 ? shortfall : 0));
    for (size_t i = 0; i < SITES; i++)
        ledger->heat[i] = ledger->heat[i] > COLD_ENOUGH ? ledger->heat[i] * kept : 0;
    ledger->reviewed_at = now;
    own.cpu_time = cpu_time;
    own.debt = ledger->debt;
}

static int64_t logarithm(uint64_t number) {
    return 63 - __builtin_clzll(number | 1);
}

static int64_t level_for(uint64_t size) {
    int64_t level = logarithm(SECOND) + 2 - logarithm((uint64_t)own.ledger.sample_debt) -
                    own.ledger.debt / LEVEL_DEBT;
    level = level > LOWEST_LEVEL ? level : LOWEST_LEVEL;
    int64_t favoured = smaller(level, 1) + smaller(2 * logarithm(size >> LARGE_BITS), MOST_FAVOUR);
    return level > favoured ? level : favoured;
}

uint64_t budget_draw(uint64_t site, uint64_t size, uint64_t worth) {
    struct ledger *ledger = &own.ledger;
    int64_t now = clock_coarse();
    if (unlikely(now - ledger->reviewed_at >= REVIEW_INTERVAL ||
                 ledger->debt - own.debt >= LEVEL_DEBT / 4))
        review(now);

    // A thread's own variables lie at the top of its stack, so the depth is alike in all threads.
    uint64_t hash = hash_word((site + (uint64_t)logarithm(size)) * HASH_GOLDEN,
                              (uintptr_t)&own - (uintptr_t)&now);
    worth = worth < LARGEST_WORTH ? worth : LARGEST_WORTH;
    float first = ledger->heat[hash % SITES] += (float)worth;
    float second = ledger->heat[hash >> (64 - SITE_BITS)] += (float)worth;
    uint64_t events = (uint64_t)((first < second ? first : second) / (float)worth);

    int64_t shift = ledger->debt > 0 ? logarithm(events) - level_for(size) : 0;
    if (shift <= 0)
        return 1;
    uint64_t one_in = UINT64_C(1) << shift;
    return local_random() & (one_in - 1) ? 0 : one_in;
}

struct budget_timer budget_start(void) {
    bool is_slow = own.is_slow;
    return (struct budget_timer){is_slow ? clock_cpu(CLOCK_THREAD_CPUTIME_ID) : clock_now(),
                                 is_slow};
}

void budget_stop(struct budget_timer timer, bool is_governed) {
    int64_t cost = timer.is_cpu_time ? clock_cpu(CLOCK_THREAD_CPUTIME_ID) - timer.began
                                     : smaller(clock_now() - timer.began, LONGEST_TRUSTED);
    own.is_slow = cost > SLOW;
    budget_spend(cost, is_governed);
}

void budget_spend(int64_t cost, bool is_governed) {
    if (cost <= 0)
        return;
    atomic_fetch_add_explicit(&spent, cost, memory_order_relaxed);
    if (!is_governed || !settings.budget)
        return;
    int64_t debt = (cost * UNTIMED_FACTOR + UNTIMED_COST) * SETTINGS_WHOLE / settings.budget;
    own.ledger.debt += debt;
    own.ledger.sample_debt += (debt - own.ledger.sample_debt) / 8;
}

int64_t budget_spent(void) {
    return spent;
}

__attribute__((no_sanitize("thread"))) void budget_thread_exiting(void) {
    if (!own.has_inherited && inheritance.debt <= 0)
        return;
    review(clock_coarse());
    inheritance = own.ledger;
}

// The child's CPU clock starts again from zero.
void budget_after_fork(void) {
    spent = 0;
    own.cpu_time = 0;
}
