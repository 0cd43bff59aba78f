#include "shim/profiles/waits/contention.h"

#include "shim/base/clock.h"
#include "shim/base/config/settings.h"
#include "shim/base/local.h"
#include "shim/process/self.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/waits/delay.h"
#include "shim/profiles/waits/storm.h"
#include "shim/support/extremes.h"

#include <stdalign.h>

enum { ENTRIES = CONTENTION_ENTRIES, WINDOW = 8 };

// An entry's `claim` and `delay_sum` each have a count of waiters in their low bits.
enum { COUNT_BITS = 16, COUNT_MASK = (1 << COUNT_BITS) - 1 };

// Times are kept in units of 16 ns, so that 48 bits hold 26 days of waiting.
enum { UNIT_BITS = 4 };

// A release that delayed its waiters by less than this is sampled in proportion to the delay, so
// that a lock which changes hands a million times a second is not unwound as often.
#define ALWAYS_KEPT (10 * MICROSECOND)

struct contention_entry {
    // The lock's address. Another lock may take the entry when the count is 0.
    alignas(64) _Atomic uint64_t claim;
    // Minus the sum, over the waiters, of the time up to which each has been charged for. So the
    // delay still to be charged is this plus count x now. It is one word, so that both change
    // atomically.
    _Atomic uint64_t delay_sum;
    _Atomic int64_t charged;    // when a holder was last charged
    _Atomic int64_t held_since; // the last release that was charged, or when the waiting began

    _Atomic int64_t window_start, hot_until; // the second is 0 once no untimed waiter is left
    _Atomic int64_t charged_tick;            // the last that a holder has been charged for
    _Atomic uint32_t window_waits;
    _Atomic uint32_t long_hold; // in milliseconds: see contention_take_long_hold
};

struct counters contention_counters = COUNTERS_TABLE();

static SPARSE struct contention_entry entries[ENTRIES];
_Atomic bool contention_filter[ENTRIES];
static _Atomic bool any_claimed, any_was_hot;
static _Atomic uint64_t dropped;

static uint64_t packed_time(int64_t time) {
    return (uint64_t)time >> UNIT_BITS << COUNT_BITS;
}

static struct contention_entry *entry_at(const void *lock, size_t step) {
    return &entries[(contention_hash(lock) + step) % ENTRIES];
}

static bool is_for(uint64_t claim, const void *lock) {
    return (claim ^ (uintptr_t)lock << COUNT_BITS) <= COUNT_MASK;
}

static struct contention_entry *find(const void *lock) {
    for (size_t step = 0; step < WINDOW; step++) {
        uint64_t claim = entry_at(lock, step)->claim;
        if (is_for(claim, lock))
            return entry_at(lock, step);
        if (claim == 0)
            break;
    }
    return NULL;
}

static bool join(struct contention_entry *entry, const void *lock) {
    uint64_t claim = entry->claim;
    while (is_for(claim, lock) ? (claim & COUNT_MASK) < COUNT_MASK : (claim & COUNT_MASK) == 0) {
        bool is_new = !is_for(claim, lock);
        uint64_t left_over = entry->delay_sum;
        if (!atomic_compare_exchange_weak(&entry->claim, &claim,
                                          is_new ? (uintptr_t)lock << COUNT_BITS | 1 : claim + 1))
            continue;
        if (is_new) {
            entry->delay_sum -= left_over & ~(uint64_t)COUNT_MASK;
            entry->hot_until = 0;
            any_claimed = contention_filter[contention_hash(lock)] = true;
        }
        return true;
    }
    return false;
}

bool contention_is_hot(const void *lock, int64_t now) {
    const struct contention_entry *entry = find(lock);
    return entry && now < atomic_load_explicit(&entry->hot_until, memory_order_relaxed);
}

static void count_wait(struct contention_entry *entry, int64_t now) {
    if (now - entry->window_start > STORM_WINDOW) {
        entry->window_start = now;
        entry->window_waits = 0;
    } else if (++entry->window_waits == STORM_WAITS) {
        if (!entry->hot_until)
            entry->charged_tick = clock_coarse();
        entry->hot_until = now + STORM_TIME;
        any_was_hot = true;
    }
}

struct contention_entry *contention_begin_wait(const void *lock, int64_t now, bool may_be_hot) {
    struct contention_entry *entry = find(lock);
    for (size_t step = 0; !entry || !join(entry, lock); step++) {
        if (step == WINDOW) {
            dropped += settings.mutex_fraction != 0;
            return NULL;
        }
        entry = entry_at(lock, step);
    }
    if (atomic_fetch_add(&entry->delay_sum, 1 - packed_time(now)) == 0)
        atomic_store_explicit(&entry->held_since, now, memory_order_relaxed);
    if (may_be_hot)
        count_wait(entry, now);
    return entry;
}

// A waiter that got the lock adds no delay after the last release: the time that it took to wake is
// no holder's fault. One that gave up adds its delay until now.
void contention_end_wait(struct contention_entry *entry, int64_t began, int64_t now,
                         bool acquired) {
    if (!entry)
        return;
    entry->delay_sum += packed_time(acquired ? larger(entry->charged, began) : now) - 1;
    entry->claim--;
}

bool contention_may_know(const void *lock) {
    const struct contention_entry *entry = find(lock);
    return entry && entry->delay_sum != 0;
}

// The ticks from `last` to `now`, for each untimed waiter; -1 if there is none. Notes are read
// without their seqlock. A torn one makes the result wrong by a tick at most.
__attribute__((no_sanitize("thread"))) static int64_t ticked_delay(const void *lock, int64_t last,
                                                                   int64_t now) {
    int64_t delay = -1;
    for (const struct thread *thread = threads_first(); thread; thread = thread->next) {
        const volatile struct thread_wait *note = &thread->wait;
        if (note->kind && note->is_by_tick && note->object == (uintptr_t)lock &&
            thread->state == THREAD_STARTED)
            delay = larger(delay, 0) + larger(now - larger(note->since, last), 0);
    }
    return delay;
}

static int64_t collect_ticks(struct contention_entry *entry, const void *lock) {
    int64_t now = clock_coarse(), last = entry->charged_tick;
    if (likely(now <= last) || !atomic_compare_exchange_strong(&entry->charged_tick, &last, now))
        return 0;
    int64_t delay = ticked_delay(lock, last, now), until = entry->hot_until;
    if (delay < 0 && until < now)
        atomic_compare_exchange_strong(&entry->hot_until, &until, 0);
    return larger(delay, 0);
}

static int64_t packed_delay(uint64_t delay_sum, int64_t now) {
    return (int64_t)((delay_sum & ~(uint64_t)COUNT_MASK) +
                     (delay_sum & COUNT_MASK) * packed_time(now));
}

static int64_t unpacked(int64_t delay) {
    return delay > 0 ? delay >> COUNT_BITS << UNIT_BITS : 0;
}

static int64_t collect_timed(struct contention_entry *entry) {
    uint64_t delay_sum = entry->delay_sum;
    if (delay_sum == 0)
        return 0;
    int64_t now = clock_now(), delay;
    do
        delay = packed_delay(delay_sum, now);
    while (
        (delay > 0 || (delay_sum & COUNT_MASK) == 0) &&
        !atomic_compare_exchange_weak(&entry->delay_sum, &delay_sum, delay_sum - (uint64_t)delay));
    if (delay > 0)
        entry->charged = now;
    return unpacked(delay);
}

static void note_long_hold(struct contention_entry *entry, int64_t released) {
    int64_t length = released - entry->held_since;
    if (unlikely(length >= CONTENTION_LONG_HOLD) && !entry->long_hold)
        entry->long_hold = (uint32_t)smaller(length / MILLISECOND, UINT32_MAX);
}

int64_t contention_collect(const void *lock) {
    struct contention_entry *entry = find(lock);
    if (!entry || !self_is_active())
        return 0;
    int64_t timed = collect_timed(entry);
    int64_t ticked = entry->hot_until ? collect_ticks(entry, lock) : 0;
    local.untimed_releases += entry->hot_until && !timed && !ticked;
    if (timed || ticked) {
        int64_t released = timed ? entry->charged : entry->charged_tick;
        note_long_hold(entry, released);
        atomic_store_explicit(&entry->held_since, released, memory_order_release);
    }
    return timed + ticked;
}

// Such a lock is kept from becoming hot, since only timed waits come here.
void contention_charge_unseen(struct contention_entry *entry, int64_t began) {
    int64_t delay = entry && entry->held_since <= began ? collect_timed(entry) : 0;
    if (delay == 0 || settings.mutex_fraction == 0)
        return;
    note_long_hold(entry, entry->charged);
    entry->window_waits = 0;
    stack_id stack = capture_made_up(FRAME_NO_HOLDER);
    counters_record(&contention_counters, stack, counters_thinned(0, 1), COUNTERS_ONE, delay);
    stacks_release(stack);
}

int64_t contention_held_since(const void *lock) {
    const struct contention_entry *entry = find(lock);
    return entry ? entry->held_since : NEVER;
}

int64_t contention_take_long_hold(const void *lock) {
    struct contention_entry *entry = find(lock);
    return entry ? atomic_exchange(&entry->long_hold, 0) * MILLISECOND : 0;
}

int64_t contention_owed(const void *lock) {
    const struct contention_entry *entry = find(lock);
    if (!entry)
        return 0;
    int64_t ticked = entry->hot_until ? ticked_delay(lock, entry->charged_tick, clock_coarse()) : 0;
    return unpacked(packed_delay(entry->delay_sum, clock_now())) + larger(ticked, 0);
}

// This takes the delay as a release would, so a release that comes at the same moment gets only the
// rest. It counts no contention, since that release will.
void contention_charge_held(const void *lock, stack_id holder) {
    struct contention_entry *entry = find(lock);
    int64_t delay =
        entry ? collect_timed(entry) + (entry->hot_until ? collect_ticks(entry, lock) : 0) : 0;
    if (delay > 0)
        counters_record(&contention_counters, holder, counters_thinned(0, 1), 0, delay);
}

void contention_charge(int64_t delay) {
    int64_t fraction = settings.mutex_fraction;
    if (delay <= 0 || fraction == 0 || !local_chance((uint64_t)fraction))
        return;
    uint32_t untimed = delay < ALWAYS_KEPT ? 0 : local.untimed_releases;
    local.untimed_releases -= untimed;
    delay_record(&contention_counters, 0, delay, ALWAYS_KEPT, fraction, untimed);
}

uint64_t contention_dropped(void) {
    return dropped;
}

bool contention_has_been_hot(void) {
    return any_was_hot;
}

// The parent's waiters don't exist in the child. Only entries in use are written, to keep the other
// pages shared.
void contention_after_fork(void) {
    for (size_t i = 0; any_claimed && i < ENTRIES; i++) {
        if (entries[i].delay_sum != 0 || (entries[i].claim & COUNT_MASK) != 0) {
            entries[i].claim &= ~(uint64_t)COUNT_MASK;
            entries[i].delay_sum = 0;
        }
    }
}
