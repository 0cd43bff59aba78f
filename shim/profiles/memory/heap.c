#include "shim/profiles/memory/heap.h"

#include "shim/base/clock.h"
#include "shim/base/config/settings.h"
#include "shim/process/self.h"
#include "shim/process/threads/threads.h"
#include "shim/stack/capture.h"
#include "shim/support/poisson.h"

// The rate until our constructor has read the settings.
#define EARLY_RATE (512 * KIB)

// With sampling off, the bytes until a thread looks at the rate again.
#define IDLE_GAP (16 * MIB)

// A stack's first few sizes each get a row. Later ones are rounded up to two significant bits, so a
// call site that asks for every size there is can't fill the table.
enum { MAX_EXACT_SIZES = 16, SIZE_CLASS_BITS = 2 };

// What each slow path adds to slow_path_count. It is larger than any countdown, so the two can't
// cancel out in heap_mark.
#define SLOW_PATH_STEP (UINT64_C(1) << 48)

// Objects are in units of 1/COUNTERS_ONE. A row's peak columns hold what was live in it at the peak
// whose number is in PEAK_NUMBER. If that is not the latest, the row has not changed since then.
enum { ALLOCATED, LIVE = 2, AT_PEAK = 4, PEAK_NUMBER = 6 };
enum { OBJECTS, BYTES };

static _Atomic int64_t live_bytes, peak_bytes, peak_number, peak_time;
static _Atomic uint64_t unfollowed;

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

// Ends the record's hold on its row.
static void count_freed(const struct live_record *record) {
    note_life(record);
    keep_peak(record->row);
    live_bytes -= add_to_row(record, LIVE, -1);
    counters_release(record->row);
}

static void count_allocated(const struct live_record *record) {
    keep_peak(record->row);
    add_to_row(record, ALLOCATED, 1);
    int64_t bytes = add_to_row(record, LIVE, 1);
    int64_t live = atomic_fetch_add(&live_bytes, bytes) + bytes, peak = peak_bytes;
    while (live > peak && !atomic_compare_exchange_weak(&peak_bytes, &peak, live))
        ;
    if (live > peak) {
        peak_number++;
        if (self_may_record())
            peak_time = clock_coarse();
    }
}

static void follow(const void *address, const struct live_record *record) {
    if (!self_may_record() || !live_add(address, record)) {
        unfollowed++;
        count_freed(record);
    }
}

static struct counters_row *find_row(size_t size) {
    stack_id stack = capture_here(0);
    struct counters_label label = {{size}};
    struct counters_row *row = counters_find(&heap_counters, stack, label);
    if (!row && stack && *stacks_row_count(stack) >= MAX_EXACT_SIZES && size >> SIZE_CLASS_BITS) {
        size_t step = (size_t)1 << (64 - __builtin_clzll(size) - SIZE_CLASS_BITS);
        label.words[0] = (size + step - 1) & -step;
    }
    if (!row)
        row = counters_row(&heap_counters, stack, label);
    stacks_release(stack);
    return row;
}

void heap_sample(const void *address, size_t size, int64_t rate) {
    // A seccomp filter may have come while the allocator kept this thread waiting.
    if (!self_may_record())
        return;
    // The address may have been freed where we could not see, as by an RTLD_DEEPBIND plugin.
    if (live_may_hold(address))
        heap_forget(address);
    double chance = poisson_chance(size ? (double)size : 1, (double)rate);
    struct live_record record = {find_row(size), size, (float)(1 / chance), live_time()};
    count_allocated(&record);
    follow(address, &record);
}

static void draw_gap(void) {
    int64_t rate = self.mode == SELF_LOADING ? (int64_t)EARLY_RATE
                   : self_is_active()        ? settings.heap_rate
                                             : 0;
    local.heap_rate = rate;
    local.heap_countdown = rate == 0   ? IDLE_GAP
                           : rate == 1 ? 0
                                       : (size_t)poisson_gap((double)rate, local_random());
}

struct heap_draw heap_draw(size_t size) {
    if (heap_passes(size))
        return (struct heap_draw){0};
    local.slow_path_count += SLOW_PATH_STEP;
    if (local.in_shim)
        return (struct heap_draw){0};
    int64_t rate = local.heap_rate;
    if (rate == 0 || !self_may_record()) {
        draw_gap();
        rate = local.heap_rate;
        if (heap_passes(size) || rate == 0)
            return (struct heap_draw){0};
    }
    draw_gap();
    return (struct heap_draw){rate, heap_mark()};
}

void heap_forget(const void *address) {
    struct live_record record;
    if (live_remove(address, &record))
        count_freed(&record);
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
        if (is_alive && thread->local->heap_rate != settings.heap_rate) {
            __atomic_store_n(&thread->local->heap_rate, 0, __ATOMIC_RELAXED);
            __atomic_store_n(&thread->local->heap_countdown, 0, __ATOMIC_RELEASE);
        }
        threads_unpin(thread);
    }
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

int64_t heap_peak_time(void) {
    return peak_time ? clock_calendar() - (clock_coarse() - peak_time) : 0;
}

uint64_t heap_unfollowed(void) {
    return unfollowed;
}
