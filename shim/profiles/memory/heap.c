#include "shim/profiles/memory/heap.h"

#include "shim/base/clock.h"
#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/process/budget.h"
#include "shim/process/self.h"
#include "shim/process/threads/server_jobs.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/memory/heap_count.h"
#include "shim/stack/capture.h"
#include "shim/support/poisson.h"

// A draw takes some 60 ns, even if the budget then drops it. Whenever DRAWS of them have
// taken more than this part of a thread's budget, it doubles the gaps of the last one's size.
enum { DRAWS = 128 };
#define DRAWS_COST (DRAWS * 60)
#define DRAWS_SHARE 0.2
#define WIDEST_RATE ((int64_t)(64 * GIB))
#define WIDE_TIME (250 * MILLISECOND)

// The budget thins blocks of this size least.
#define FAVOURED_SIZE (2 * MIB)

// With sampling off, the bytes until a thread looks at the rate again.
#define IDLE_GAP (16 * MIB)

// A stack's first few sizes each get a row. Later ones are rounded up to two significant bits, so a
// call site that asks for every size there is can't fill the table.
enum { MAX_EXACT_SIZES = 16, SIZE_CLASS_BITS = 2 };

// Objects are in units of 1/COUNTERS_ONE. A row's peak columns hold what was live in it at the peak
// whose number is in PEAK_NUMBER. If that is not the latest, the row has not changed since then.
enum { ALLOCATED, LIVE = 2, AT_PEAK = 4, PEAK_NUMBER = 6 };
enum { OBJECTS, BYTES };

static _Atomic int64_t live_bytes, peak_bytes, peak_number, peak_time;

// The part of `live_bytes` that is in thinned samples, and the sum of their squares, in
// SQUARE_UNITs.
static _Atomic int64_t thinned_bytes, thinned_squares;
#define SQUARE_UNIT (256 * KIB)

static _Atomic uint64_t unfollowed;

static SPARSE _Atomic int64_t live_by_size[HEAP_TALLIED_SIZES];

static int64_t at_peak(const struct counters_row *row, int unit) {
    return row->values[(row->values[PEAK_NUMBER] == peak_number ? AT_PEAK : LIVE) + unit];
}

// Before a row's first change since the latest peak, saves what was live in it then.
static void keep_peak(struct counters_row *row) {
    int64_t latest = peak_number;
    if (row->values[PEAK_NUMBER] == latest)
        return;
    int64_t objects = row->values[LIVE + OBJECTS], bytes = row->values[LIVE + BYTES];
    if (atomic_exchange(&row->values[PEAK_NUMBER], latest) != latest) {
        row->values[AT_PEAK + OBJECTS] = objects;
        row->values[AT_PEAK + BYTES] = bytes;
    }
}

static int64_t bytes_at_peak(const struct counters_row *row) {
    return at_peak(row, BYTES);
}

static void merge_peak(struct counters_row *into, const struct counters_row *row) {
    keep_peak(into);
    counters_add(into, AT_PEAK + OBJECTS, at_peak(row, OBJECTS));
    counters_add(into, AT_PEAK + BYTES, at_peak(row, BYTES));
}

struct counters heap_counters = COUNTERS_TABLE(.peak_of = bytes_at_peak, .merge_peak = merge_peak);

// Adds or takes away what the record stands for, and returns its bytes.
static int64_t add_to_row(const struct live_record *record, int column, int sign) {
    int64_t bytes = (int64_t)((double)record->weight * (double)record->size);
    counters_add(record->row, column + OBJECTS,
                 sign * (int64_t)((double)record->weight * COUNTERS_ONE));
    counters_add(record->row, column + BYTES, sign * bytes);
    return bytes;
}

static uint32_t live_time(void) {
    return self_may_record() ? (uint32_t)(clock_coarse() / LIVE_TIME_UNIT) : 0;
}

static void note_life(const struct live_record *record) {
    uint32_t life = live_time() - record->born + 1;
    if (record->row->longest_life < life)
        record->row->longest_life = life;
}

int64_t heap_longest_life(const struct counters_row *row) {
    return row->longest_life * LIVE_TIME_UNIT;
}

// Returns the live bytes. A young object that stands for very many is churn, nearly always, and
// would swamp the rest. So it counts only once it is old.
static int64_t add_live(const struct live_record *record, int sign) {
    enum { CHURN_ONE_IN = 16 };
    struct counters_label label = record->row->label;
    if (heap_age_of(label) == RUNTIME_YOUNG && counters_one_in(label) >= CHURN_ONE_IN)
        return live_bytes;
    int64_t bytes = add_to_row(record, LIVE, sign), units = bytes / (int64_t)SQUARE_UNIT;
    if (counters_one_in(record->row->label) > 1) {
        thinned_squares += sign * units * units;
        thinned_bytes += sign * bytes;
    }
    if (record->size < HEAP_TALLIED_SIZES)
        live_by_size[record->size] += sign;
    return atomic_fetch_add(&live_bytes, sign * bytes) + sign * bytes;
}

// A few heavy samples of short-lived blocks would make a peak that never was. So thinned samples
// count toward one only as far as they exceed their margin.
static int64_t surely_live(int64_t live) {
    int64_t thinned = thinned_bytes;
    int64_t margin = (int64_t)(2 * poisson_square_root((double)thinned_squares) * SQUARE_UNIT);
    return live - (margin < thinned ? margin : thinned);
}

// Ends the record's hold on its row.
static void count_freed(const struct live_record *record) {
    note_life(record);
    keep_peak(record->row);
    add_live(record, -1);
    if (heap_age_of(record->row->label) > RUNTIME_YOUNG)
        record->row->freed += (int64_t)((double)record->weight * (double)record->size);
    counters_release(record->row);
}

static void note_peak(int64_t live) {
    int64_t peak = peak_bytes;
    live = live > peak ? surely_live(live) : live;
    while (live > peak && !atomic_compare_exchange_weak(&peak_bytes, &peak, live))
        ;
    if (live > peak) {
        peak_number++;
        if (self_may_record())
            peak_time = clock_coarse();
    }
}

static void count_allocated(const struct live_record *record) {
    if (!record->row->born)
        record->row->born = record->born;
    keep_peak(record->row);
    add_to_row(record, ALLOCATED, 1);
    note_peak(add_live(record, 1));
}

static void follow(const void *address, const struct live_record *record) {
    if (!self_may_record() || !live_add(address, record)) {
        unfollowed++;
        count_freed(record);
    }
}

static uint64_t size_and_age(size_t size, enum runtime_age age) {
    return size | (uint64_t)age << HEAP_AGE_SHIFT;
}

static struct counters_row *find_row(size_t size, enum runtime_age age, uint64_t one_in) {
    stack_id stack = capture_here(0);
    struct counters_label label = counters_thinned(size_and_age(size, age), one_in);
    struct counters_row *row = counters_find(&heap_counters, stack, label);
    if (!row && stack && *stacks_row_count(stack) >= MAX_EXACT_SIZES && size >> SIZE_CLASS_BITS) {
        size_t step = (size_t)1 << (64 - __builtin_clzll(size) - SIZE_CLASS_BITS);
        label.words[0] = size_and_age((size + step - 1) & -step, age);
    }
    if (!row)
        row = counters_row(&heap_counters, stack, label);
    stacks_release(stack);
    return row;
}

static double chance_of(size_t size, int64_t rate) {
    return poisson_chance(size ? (double)size : 1, (double)rate);
}

// How much more than at the default rate a sample weighs, as a power of two that is not much less.
static uint64_t thinning_of(size_t size, double weight) {
    uint64_t times = (uint64_t)(weight * chance_of(size, SETTINGS_DEFAULT_HEAP_RATE) * 0.9);
    return times ? UINT64_C(2) << (63 - __builtin_clzll(times)) : 1;
}

static ALWAYS_INLINE void take_sample(const void *address, size_t size, double weight,
                                      enum runtime_age age) {
    // A seccomp filter may have come while the allocator kept this thread waiting.
    if (!self_may_record())
        return;
    struct budget_timer timer = budget_start();
    bool is_governed = budget_governs(settings.is_heap_rate_given);
    // The address may have been freed where we could not see, as by an RTLD_DEEPBIND plugin.
    if (live_may_hold(address))
        heap_forget(address);
    struct live_record record = {find_row(size, age, is_governed ? thinning_of(size, weight) : 1),
                                 size, (float)weight, live_time()};
    if (is_governed && age == RUNTIME_UNCOLLECTED && record.row->values[ALLOCATED + BYTES])
        budget_note_keeping(2 * record.row->values[LIVE + BYTES] >=
                            record.row->values[ALLOCATED + BYTES]);
    count_allocated(&record);
    follow(address, &record);
    budget_stop(timer, is_governed ? BUDGET_HEAP : BUDGET_NONE);
}

void heap_sample(const void *address, size_t size, double weight) {
    take_sample(address, size, weight, RUNTIME_UNCOLLECTED);
}

int64_t heap_sample_object(const void *key, size_t size, int64_t rate, uint64_t site,
                           bool is_likely_kept) {
    uint64_t worth = size / SETTINGS_DEFAULT_HEAP_RATE;
    uint64_t one_in = budget_governs(settings.is_heap_rate_given)
                          ? budget_draw(BUDGET_HEAP, site, is_likely_kept ? FAVOURED_SIZE : size,
                                        worth ? worth : 1)
                          : 1;
    double weight = (double)one_in / chance_of(size, rate);
    if (one_in)
        take_sample(key, size, weight, RUNTIME_YOUNG);
    return (int64_t)(weight * (double)size);
}

void heap_age_object(const void *key, enum runtime_age age) {
    struct live_record record;
    if (!self_may_record() || !live_remove(key, &record))
        return;
    struct counters_row *row = record.row;
    struct counters_label label = {
        {size_and_age(heap_size_of(row->label), age), row->label.words[1]}};
    keep_peak(row);
    add_live(&record, -1);
    record.row = counters_row(&heap_counters, row->stack, label);
    counters_release(row);
    keep_peak(record.row);
    add_live(&record, 1);
    follow(key, &record);
}

void heap_add_earlier_objects(int64_t bytes) {
    if (!self_may_record())
        return;
    stack_id stack = capture_made_up(FRAME_EARLIER_OBJECTS);
    struct counters_row *row =
        counters_row(&heap_counters, stack, counters_thinned(size_and_age(0, RUNTIME_SURVIVOR), 1));
    stacks_release(stack);
    keep_peak(row);
    // The row is held, and counts as one object, while it has any bytes.
    int64_t before = atomic_fetch_add(&row->values[LIVE + BYTES], bytes);
    if (before == 0)
        counters_hold(row);
    if (before + bytes == 0)
        counters_release(row);
    counters_add(row, LIVE + OBJECTS,
                 (int64_t)((before == 0) - (before + bytes == 0)) * COUNTERS_ONE);
    counters_release(row);
    note_peak(atomic_fetch_add(&live_bytes, bytes) + bytes);
}

// The rate to go on with, after a draw at this one.
static int64_t widen_if_busy(int64_t rate) {
    static THREAD_LOCAL unsigned draws;
    static THREAD_LOCAL int64_t began;
    if (likely(++draws % DRAWS))
        return rate;
    int64_t now = clock_cpu(CLOCK_THREAD_CPUTIME_ID), took = now - began;
    began = now;
    if ((double)took * DRAWS_SHARE * (double)settings.budget >= DRAWS_COST * SETTINGS_WHOLE ||
        rate >= WIDEST_RATE)
        return rate;
    server_jobs_post(SERVER_JOB_NARROW_GAPS);
    return 2 * rate;
}

static int64_t rate_in_force(void) {
    return self.mode == SELF_LOADING ? SETTINGS_DEFAULT_HEAP_RATE
           : self_is_active()        ? settings.heap_rate
                                     : 0;
}

static void draw_gap(struct local_heap_gap *gap, int64_t rate) {
    size_t bytes = rate == 0   ? IDLE_GAP
                   : rate == 1 ? 0
                               : (size_t)poisson_gap((double)rate, local_random());
    local.heap_bytes += bytes - gap->countdown;
    *gap = (struct local_heap_gap){bytes, rate};
}

struct heap_draw heap_draw_for(size_t size, uintptr_t caller) {
    if (heap_passes(size))
        return (struct heap_draw){0};
    local.heap_events++;
    if (local.in_shim)
        return (struct heap_draw){0};
    struct local_heap_gap *gap = &local.heap_gaps[heap_class_of(size)];
    int64_t rate = gap->rate;
    if (rate == 0 || !self_may_record()) {
        draw_gap(gap, rate = rate_in_force());
        if (heap_passes(size) || rate == 0)
            return (struct heap_draw){0};
    }
    local.heap_bytes += size;
    uint64_t one_in = 1;
    if (budget_governs(settings.is_heap_rate_given)) {
        size_t bytes = size > (size_t)rate ? size : (size_t)rate;
        one_in = budget_draw(BUDGET_HEAP, caller, size, bytes / SETTINGS_DEFAULT_HEAP_RATE);
        draw_gap(gap, widen_if_busy(rate));
    } else {
        draw_gap(gap, rate_in_force());
    }
    return (struct heap_draw){one_in ? (double)one_in / chance_of(size, rate) : 0,
                              local.heap_events, local.heap_gaps[0].countdown};
}

void heap_forget(const void *address) {
    struct live_record record;
    if (live_remove(address, &record))
        count_freed(&record);
}

struct visitor {
    void (*visit)(uintptr_t address, size_t size, void *context);
    void *context;
};

static void visit_live(uintptr_t address, const struct live_record *record, void *context) {
    const struct visitor *visitor = context;
    visitor->visit(address, record->size, visitor->context);
}

bool heap_each(void (*visit)(uintptr_t address, size_t size, void *context), void *context) {
    live_each(visit_live, &(struct visitor){visit, context});
    return unfollowed == 0;
}

void heap_end_resize(const void *address, const struct live_record *detached, bool freed) {
    if (freed)
        count_freed(detached);
    else
        follow(address, detached);
}

// A thread that is counting down just now may overwrite this. It then sees the new rate at its next
// sample.
void heap_apply_rate(void) {
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        if (!threads_pin(thread))
            continue;
        // If we missed a thread's end, its storage may be gone.
        bool is_alive = thread->local && clock_cpu(clock_of_thread(thread->id)) >= 0;
        for (size_t index = 0; is_alive && index < LOCAL_HEAP_CLASSES; index++) {
            struct local_heap_gap *gap = &thread->local->heap_gaps[index];
            if (gap->rate != settings.heap_rate) {
                __atomic_store_n(&gap->rate, 0, __ATOMIC_RELAXED);
                heap_count_discard(__atomic_exchange_n(&gap->countdown, 0, __ATOMIC_RELEASE));
            }
        }
        threads_unpin(thread);
    }
}

void heap_narrow_gaps_job(void) {
    task_sleep(clock_now() + WIDE_TIME);
    heap_apply_rate();
}

// The job that was to narrow the gaps is not inherited.
void heap_after_fork(void) {
    local_clear_heap_gaps();
    heap_count_after_fork();
}

double heap_sample_bytes(const struct counters_row *row) {
    double one_in = (double)counters_one_in(row->label);
    size_t size = heap_size_of(row->label);
    return one_in > 1 ? one_in * (double)size / chance_of(size, SETTINGS_DEFAULT_HEAP_RATE)
                      : (double)settings.heap_rate;
}

// What is live is read first, so that it is never more than what was allocated.
void heap_read(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    values[LIVE + OBJECTS] = counters_whole(row->values[LIVE + OBJECTS]);
    values[LIVE + BYTES] = row->values[LIVE + BYTES];
    values[ALLOCATED + OBJECTS] = counters_whole(row->values[ALLOCATED + OBJECTS]);
    values[ALLOCATED + BYTES] = row->values[ALLOCATED + BYTES];
}

void heap_read_peak(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    values[OBJECTS] = counters_whole(at_peak(row, OBJECTS));
    values[BYTES] = at_peak(row, BYTES);
}

int64_t heap_live_bytes(void) {
    return live_bytes;
}

int64_t heap_live_samples_of_size(size_t size) {
    return live_by_size[size];
}

int64_t heap_peak_bytes(void) {
    return peak_bytes;
}

int64_t heap_peak_time(void) {
    return peak_time ? clock_calendar() - (clock_coarse() - peak_time) : 0;
}

uint64_t heap_unfollowed(void) {
    return unfollowed;
}
