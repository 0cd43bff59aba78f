#include "shim/process/budget.h"

#include "shim/base/arch.h"
#include "shim/base/clock.h"
#include "shim/base/local.h"
#include "shim/support/extremes.h"
#include "shim/support/hash.h"

#include <float.h>
#include <stdatomic.h>
#include <sys/resource.h>

static const double PARTS[BUDGET_ACCOUNTS] = {[BUDGET_HEAP] = 0.75, [BUDGET_OTHERS] = 0.25};

// A sample costs more than is timed: the thread has to get its caches back, and to forget the
// sample when the block is freed.
#define UNTIMED_FACTOR 2
#define UNTIMED_COST 300

// In debt, a call site may spend at most the whole of its account's part. That is halved for each
// HALVING_DEBT of the thread's time that is owed, until all the sites together are well within
// that part.
#define HALVING_DEBT (64 * MILLISECOND)
enum { SITE_BITS = 6, SITES = 1 << SITE_BITS, CELLS_OF_SITE = 4, MOST_HALVINGS = SITE_BITS + 2 };

#define MOST_OWED (HALVING_DEBT * 2 * MOST_HALVINGS)
#define MOST_SAVED (6 * HALVING_DEBT)

// A thread starts in debt, or each new one would overspend until it got there.
#define FIRST_DEBT (MOST_HALVINGS / 2 * HALVING_DEBT)

enum { LARGE = 1 << 19, BUSY = 64, MOST_FAVOUR_BITS = 4, LARGEST_WORTH = 4096 };
enum { KEEPER_FAVOUR = 32 };

// The thread's CPU clock is a system call, so it is read only when a debt has grown by this much,
// or this long has passed.
#define REVIEW_INTERVAL (HALVING_DEBT / 2)

// Samples are timed by the monotonic clock, on which one that is preempted seems very long. So it
// counts for LONGEST_TRUSTED at most. After a SLOW one, the next is timed by the CPU clock.
#define SLOW (50 * MICROSECOND)
#define LONGEST_TRUSTED (250 * MICROSECOND)

// Threads that are busy for less than 1/IDLE_RATIO of the time could afford almost no samples,
// though those would cost almost nothing. So together they may spend on the heap as if they kept
// one processor IDLE_SHARE busy, and as much again on the others. What is unused is kept for a
// while. A thread takes what it owes and what it may save, so that a slow sample leaves no debt.
enum { IDLE_RATIO = 10 };
#define IDLE_SHARE 0.5
#define IDLE_TIME_KEPT (4 * SECOND)

// A busy process spends its budget anyway, and its pools of workers would use all of that share on
// top. They get this much while all threads together have lately worked more than an idle one may.
#define BUSY_SHARE 0.125
#define BUSY_TIME SECOND

struct ledger {
    int64_t reviewed_at; // by the coarse clock
    struct account {
        int64_t debt; // in the thread's own time; it is negative for what has been saved
        float cost;   // the mean of recent samples
        // The worth of the last second's events. A call site counts in several cells. The least is
        // its own, unless it shares them all with busier sites.
        float heat[SITES];
    } accounts[BUDGET_ACCOUNTS];
    uint16_t keepers[SITES]; // by the low bits of a site's hash, its high bits
};

static THREAD_LOCAL struct {
    int64_t cpu_time, new_debt; // at the thread's last review, and since then
    long sleeps, preemptions;   // when it last drew on idle time
    uint64_t heap_site;         // the hash of its latest
    bool has_inherited, is_slow;
    struct ledger ledger;
} own;

// Written and read without a lock. A torn copy only thins too much or too little for a moment.
static struct ledger inheritance = {.accounts = {{.debt = FIRST_DEBT}, {.debt = FIRST_DEBT}}};

// A process's first samples are its slowest, they may be all that it ever has, and what it
// allocates as it starts may stay for good. So this much of them is neither thinned nor charged.
static _Atomic int64_t allowances[BUDGET_ACCOUNTS] = {
    [BUDGET_HEAP] = 2500 * MICROSECOND, [BUDGET_OTHERS] = 1500 * MICROSECOND};

static _Atomic int64_t idle_time_used_until, busy_until, spent;

static int logarithm(uint64_t number) {
    return 63 - __builtin_clzll(number | 1);
}

static int64_t largest_debt(const struct ledger *ledger) {
    return larger(ledger->accounts[BUDGET_HEAP].debt, ledger->accounts[BUDGET_OTHERS].debt);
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
    int64_t until = idle_time_used_until, from = larger(until, now - IDLE_TIME_KEPT);
    double share = now + REVIEW_INTERVAL < busy_until ? BUSY_SHARE : IDLE_SHARE;
    int64_t used = smaller((int64_t)((double)wanted / share), now - from);
    if (used <= 0 || !mostly_sleeps() ||
        !atomic_compare_exchange_strong(&idle_time_used_until, &until, from + used))
        return 0;
    return (int64_t)((double)used * share);
}

// Pays the debts with the time since the last review, and cools the call sites.
static __attribute__((noinline, no_sanitize("thread"))) void review(int64_t now) {
    struct ledger *ledger = &own.ledger;
    if (!own.has_inherited)
        *ledger = inheritance;
    int64_t elapsed = ledger->reviewed_at ? now - ledger->reviewed_at : 0;
    int64_t cpu_time = clock_cpu(CLOCK_THREAD_CPUTIME_ID);
    int64_t worked = larger(cpu_time - own.cpu_time, 0);
    int64_t idled = worked < elapsed / IDLE_RATIO ? (int64_t)((double)elapsed * IDLE_SHARE) : 0;
    busy_until = smaller(larger(busy_until, now) + worked * IDLE_RATIO, now + BUSY_TIME);
    int64_t owed = smaller(largest_debt(ledger), MOST_OWED) - worked;
    int64_t granted = idled ? use_idle_time(owed + MOST_SAVED, now) : 0;
    float kept = (float)SECOND / (float)(SECOND + worked + idled);
    for (struct account *account = ledger->accounts; account < ledger->accounts + BUDGET_ACCOUNTS;
         account++) {
        double part = PARTS[account - ledger->accounts];
        int64_t earned = worked + (int64_t)((double)granted * PARTS[BUDGET_HEAP] / part);
        account->debt = larger(smaller(account->debt, MOST_OWED) - earned, -MOST_SAVED);
        // Numbers that sink toward zero get slow to multiply.
        for (size_t i = 0; i < SITES; i++)
            account->heat[i] = account->heat[i] > 0.01F ? account->heat[i] * kept : 0;
    }
    ledger->reviewed_at = now;
    own.has_inherited = true;
    own.cpu_time = cpu_time;
    own.new_debt = 0;
}

static double share_of(enum budget_account account) {
    return PARTS[account] * (double)settings.budget / SETTINGS_WHOLE;
}

// How many times more than others a site may spend, since it has more of the total. That goes by
// the square of its events' size, past LARGE, or by the root of their number, past BUSY.
static int64_t favour_for(uint64_t size, uint64_t events) {
    int64_t bits = larger(2L * logarithm(size / LARGE), logarithm(events / BUSY) / 2);
    return INT64_C(1) << smaller(bits, MOST_FAVOUR_BITS);
}

static uint16_t keeper_mark(uint64_t site) {
    return (uint16_t)(site >> 48 | 1);
}

void budget_note_keeping(bool keeps) {
    uint16_t *mark = &own.ledger.keepers[own.heap_site % SITES];
    if (keeps || *mark == keeper_mark(own.heap_site))
        *mark = keeps ? keeper_mark(own.heap_site) : 0;
}

uint64_t budget_draw(enum budget_account account, uint64_t caller, uint64_t size, uint64_t worth) {
    int64_t now = clock_coarse();
    if (unlikely(larger(now - own.ledger.reviewed_at, own.new_debt) >= REVIEW_INTERVAL))
        review(now);

    // A thread's own variables lie at the top of its stack, so the depth is alike in all threads.
    uint64_t hash = hash_word((caller + (uint64_t)logarithm(size)) * HASH_GOLDEN,
                              (uintptr_t)&own - (uintptr_t)&now);
    if (account == BUDGET_HEAP)
        own.heap_site = hash;
    bool keeps = own.ledger.keepers[hash % SITES] == keeper_mark(hash);
    struct account *books = &own.ledger.accounts[account];
    float heat = (float)(worth < LARGEST_WORTH ? worth : LARGEST_WORTH);
    float least = FLT_MAX;
    for (int i = 0; i < CELLS_OF_SITE; i++, hash >>= SITE_BITS) {
        float total = books->heat[hash % SITES] += heat;
        least = total < least ? total : least;
    }
    int64_t debt = books->debt;
    if (debt <= 0 || allowances[account] > 0)
        return 1;

    double events = least / heat;
    int64_t favour = keeps ? KEEPER_FAVOUR : favour_for(size, (uint64_t)events);
    int64_t time = SECOND * favour >> smaller(debt / HALVING_DEBT, MOST_HALVINGS);
    double excess = events * books->cost / (share_of(account) * (double)time);
    uint64_t one_in = UINT64_C(1) << logarithm((uint64_t)excess);
    return local_random() & (one_in - 1) ? 0 : one_in;
}

struct budget_timer budget_start(void) {
    bool is_slow = own.is_slow;
    return (struct budget_timer){is_slow ? clock_cpu(CLOCK_THREAD_CPUTIME_ID) : clock_now(),
                                 is_slow};
}

void budget_stop(struct budget_timer timer, enum budget_account account) {
    int64_t timed = timer.is_cpu_time ? clock_cpu(CLOCK_THREAD_CPUTIME_ID) - timer.began
                                      : smaller(clock_now() - timer.began, LONGEST_TRUSTED);
    own.is_slow = timed > SLOW;
    budget_note_cost(timed);
    if (account == BUDGET_NONE || !settings.budget || timed < 0)
        return;
    if (allowances[account] > 0) {
        allowances[account] -= timed;
        return;
    }
    float cost = (float)(timed * UNTIMED_FACTOR + UNTIMED_COST);
    int64_t debt = (int64_t)(cost / share_of(account));
    struct account *books = &own.ledger.accounts[account];
    books->debt += debt;
    // A preemption would stay in the mean for long, since it makes the samples that follow rare.
    if (timer.is_cpu_time || !own.is_slow)
        books->cost += (cost - books->cost) / 16;
    own.new_debt += debt;
}

int64_t budget_charge_tick(int64_t cost) {
    int64_t debt = settings.budget ? cost * SETTINGS_WHOLE / settings.budget : 0;
    for (size_t i = 0; i < BUDGET_ACCOUNTS; i++)
        own.ledger.accounts[i].debt += debt;
    return 2 * debt;
}

void budget_note_cost(int64_t cost) {
    atomic_fetch_add_explicit(&spent, larger(cost, 0), memory_order_relaxed);
}

int64_t budget_spent(void) {
    return spent;
}

__attribute__((no_sanitize("thread"))) void budget_thread_exiting(void) {
    if (!own.has_inherited && (!inheritance.reviewed_at || largest_debt(&inheritance) <= 0))
        return;
    review(clock_coarse());
    inheritance = own.ledger;
}

// The child's CPU clock starts again from zero.
void budget_after_fork(void) {
    spent = 0;
    own.cpu_time = 0;
}
