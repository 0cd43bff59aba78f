#include "shim/runtimes/python/growth.h"

#include "shim/base/caveats.h"
#include "shim/process/budget.h"
#include "shim/process/self.h"
#include "shim/runtimes/python/duty_cycle.h"
#include "shim/runtimes/python/free_lists.h"
#include "shim/support/extremes.h"

// Slow growth is a rise in the least that was live in a period, which short-lived objects don't
// move. Fast growth is a level well over the most that was live in the period before.
#define PERIOD SECOND

// Levels are numbers of samples. In bytes, one thinned sample of a short-lived object would pass
// for fast growth. But one that lasts through a period is a step of slow growth by itself.
enum { STEP = 2 };

// After slow growth, a kind stays off for this many times as long as one step of that rise took,
// or until the level falls again.
enum { PATIENCE = 8 };
#define LONGEST_WAIT (30 * MINUTE)

// The nanoseconds that an object costs without its list, and the share of the budget up to which
// one kind counts as cheap.
#define OBJECT_COST 10.0
#define CHEAP_SHARE 0.1

enum { NOTES_BEFORE_LOOK = 7 };

// A kind that has this many samples live gets a caveat as it is turned on.
enum { MANY_SAMPLES = 16 };

static const char TURNED_ON[] =
    "To stay within the budget, Python was left to reuse dead tuples, lists, dicts and numbers "
    "once they stopped growing. One that has since replaced another may be charged to the maker of "
    "the first. To prevent that, set PPROF_BUDGET=off.";

// Threads with no common GIL may race here. At worst a kind is switched a period early or late.
static struct trend {
    _Atomic int64_t began, least, most, calls; // in this period
    _Atomic int64_t floor, ceiling;            // the levels from which growth is measured
    _Atomic int64_t floor_rose_at, off_until;
    _Atomic(const void *) sample; // the latest, until it has been examined
    _Atomic size_t sample_size;
    _Atomic bool is_thinned;
    _Atomic bool is_implicated; // a sample has lasted, above the floor, that a list could take
} trends[PYTHON_KINDS];

static int64_t rate_in_force(void) {
    return self_is_active() ? settings.heap_rate : 0;
}

// A short job's totals are compared with another run's, so they must not depend on chance.
static bool wants_every_object(void) {
    return settings.budget == 0 || settings.heap_rate < SETTINGS_DEFAULT_HEAP_RATE ||
           python_duty_cycle_is_short_job();
}

static void end_period(struct trend *trend, int64_t now, int64_t live) {
    int64_t least = smaller(trend->least, live), most = trend->most, floor = trend->floor;
    int64_t step = trend->is_thinned ? 1 : STEP;
    bool has_risen = least >= floor + step, has_fallen = least <= floor - floor / 8 - step;
    if (has_risen && atomic_exchange(&trend->is_implicated, false)) {
        int64_t steps = (least - floor) / step;
        int64_t wait = smaller(PATIENCE * (now - trend->floor_rose_at) / steps, LONGEST_WAIT);
        trend->off_until = larger(trend->off_until, now + wait);
        trend->floor_rose_at = now;
    }
    if (has_fallen)
        trend->off_until = smaller(trend->off_until, now + PERIOD);
    if (has_risen || has_fallen)
        trend->floor = least;
    trend->ceiling = now - trend->began < 2 * PERIOD ? most + (most - least) / 2 : live;
    trend->least = trend->most = live;
    trend->began = now;
    trend->calls = 0;
}

// Strings and instances have the same sizes, and their growth is no reason to turn a list off.
// Every sample that leaks is the latest at some look.
static bool has_lasting_sample(struct trend *trend) {
    const void *sample = atomic_exchange(&trend->sample, NULL);
    return sample && live_may_hold(sample) &&
           python_free_lists_may_take(sample, trend->sample_size);
}

static void look(unsigned kind, bool is_off, const struct runtime_heap_recorder *heap) {
    struct trend *trend = &trends[kind];
    if (!kind || !rate_in_force())
        return;
    int64_t live = 0;
    for (size_t size = 0; size < HEAP_TALLIED_SIZES; size += sizeof(int))
        live += python_free_lists_kind(size) == kind ? heap->live_samples_of_size(size) : 0;
    int64_t now = clock_coarse(), passed = now - trend->began;
    bool is_costly = false,
         has_lasted = live > smaller(trend->floor, trend->ceiling) && has_lasting_sample(trend);
    if (has_lasted)
        trend->is_implicated = true;
    if (passed >= PERIOD) {
        is_costly = (double)trend->calls * OBJECT_COST * SETTINGS_WHOLE >
                    (double)passed * CHEAP_SHARE * (double)settings.budget;
        end_period(trend, now, live);
    }
    trend->least = smaller(trend->least, live);
    trend->most = larger(trend->most, live);
    if (has_lasted && live >= trend->ceiling + STEP)
        trend->off_until = larger(trend->off_until, now + 2 * PERIOD);
    if (now < trend->off_until) {
        python_free_lists_switch(kind, true);
    } else if (is_off && is_costly && !wants_every_object()) {
        python_free_lists_switch(kind, false);
        if (live >= MANY_SAMPLES)
            caveats_add(CAVEAT_HEAP, TURNED_ON);
    }
}

void python_growth_follow_settings(void) {
    static _Atomic int64_t followed_rate;
    int64_t rate = rate_in_force();
    if (!python_free_lists_catch_up())
        rate = 0;
    if (followed_rate == rate)
        return;
    followed_rate = rate;
    bool is_off = rate && wants_every_object();
    for (unsigned kind = 1; kind < PYTHON_KINDS; kind++) {
        trends[kind].floor_rose_at = rate ? clock_coarse() : 0;
        python_free_lists_switch(kind, is_off);
    }
}

// A draw never turns a list on. The block that was drawn would then go round on that list for good,
// and count as live, far more often than its weight allows.
void python_growth_note_draw(size_t size, const struct runtime_heap_recorder *heap) {
    if (!python_free_lists_are_off(size))
        look(python_free_lists_kind(size), false, heap);
}

void python_growth_note_sample(const void *block, size_t size, double weight) {
    struct trend *trend = &trends[python_free_lists_kind(size)];
    if (trend != trends) {
        trend->sample_size = size;
        trend->is_thinned = weight * (double)size >= STEP * (double)settings.heap_rate;
        trend->sample = block;
    }
}

void python_growth_note_calls(size_t size, double calls, const struct runtime_heap_recorder *heap) {
    static THREAD_LOCAL unsigned notes;
    if (++notes % NOTES_BEFORE_LOOK)
        return;
    unsigned kind = python_free_lists_kind(size);
    trends[kind].calls += (int64_t)(NOTES_BEFORE_LOOK * calls);
    look(kind, true, heap);
}
