// The first test in report/history/leaks.h.
#include "shim/report/history/leaks.h"

#include "shim/process/self.h"
#include "shim/profiles/memory/heap.h"
#include "shim/support/poisson.h"
#include "shim/support/sort.h"
#include "shim/support/table.h"

// The stacks that hold most are examined.
enum { MAX_STACKS = 4096 };

// A survivor has lived this many times as long as any sample that its stack has freed.
enum { OUTLIVES_BY = 2 };

// Each window ends at the youngest age of a survivor. Three are parts of the process's whole life,
// for slow leaks, and four are parts of RECENT, for one that has just begun.
enum { WINDOWS = 7, BINS = 8 };
#define RECENT (15 * MINUTE)

enum { LIVE_BYTES = 3, MIN_THIN_SAMPLES = 3 };

struct window {
    // Youngest first. A sample that the budget has kept one time in N counts N times.
    double counts[BINS], squares;
    double objects, bytes, variance;
};

struct candidate {
    stack_id stack;
    int64_t min_age;
    struct window windows[WINDOWS];
};

struct search {
    struct candidate *candidates;
    size_t count;
    struct table indexes; // by stack, plus 1
    int64_t now, life;
};

static int64_t window_length(const struct search *search, const struct candidate *candidate,
                             size_t window) {
    int64_t whole = search->life - candidate->min_age, recent = whole < RECENT ? whole : RECENT;
    int64_t length = window < 3 ? whole >> 2 * window : recent >> (window - 3);
    return length < LEAKS_SHORTEST_WINDOW || (window < 3 && length <= recent) ? 0 : length;
}

static void count_sample(uintptr_t address, const struct live_record *record, void *argument) {
    (void)address;
    struct search *search = argument;
    const uint32_t *index = record->row ? table_find(&search->indexes, record->row->stack) : NULL;
    if (!index)
        return;
    struct candidate *candidate = &search->candidates[*index - 1];
    uint32_t units = (uint32_t)(search->now / LIVE_TIME_UNIT) - record->born;
    int64_t age = (int32_t)units * LIVE_TIME_UNIT - candidate->min_age;
    double bytes = (double)record->weight * (double)record->size;
    double one_in = (double)counters_one_in(record->row->label);
    for (size_t i = 0; age >= 0 && i < WINDOWS; i++) {
        int64_t length = window_length(search, candidate, i);
        struct window *window = &candidate->windows[i];
        if (age >= length)
            continue;
        window->counts[age / (length / BINS + 1)] += one_in;
        window->squares += one_in * one_in;
        window->objects += record->weight;
        window->bytes += bytes;
        window->variance += bytes * bytes;
    }
}

// The samples in some bins, counted as so many of equal weight as would give the same error.
static double sum_of(const struct window *window, size_t first, size_t end) {
    double sum = 0, total = 0;
    for (size_t bin = 0; bin < BINS; bin++) {
        total += window->counts[bin];
        sum += bin >= first && bin < end ? window->counts[bin] : 0;
    }
    return total > 0 ? sum * total / window->squares : 0;
}

// Every quarter must have a fair part, and so must the latest eighth. An oldest quarter that stands
// out is a cache filling, which a shorter window leaves out.
static bool is_steady(const struct window *window) {
    double total = sum_of(window, 0, BINS);
    // A twelfth is fair, unless chance alone could leave a quarter with less.
    double by_chance = total * 0.25 - 1.5 * poisson_square_root(total);
    double fair = by_chance < total / 12.0 ? by_chance : total / 12.0;
    for (size_t first = 0; first < BINS; first += 2)
        if (sum_of(window, first, first + 2) <= (fair > 0 ? fair : 0))
            return false;
    return total >= LEAKS_MIN_SAMPLES && sum_of(window, 0, 1) + 1 > total / 40 &&
           sum_of(window, BINS - 2, BINS) < total * 0.3 + 1.5 * poisson_square_root(total);
}

static void judge(struct arena *arena, const struct search *search,
                  const struct candidate *candidate, struct leaks *leaks) {
    int64_t wait = 0;
    for (size_t i = 0; i < WINDOWS; i++) {
        const struct window *window = &candidate->windows[i];
        int64_t length = window_length(search, candidate, i);
        double total = sum_of(window, 0, BINS), young = sum_of(window, 0, BINS / 2);
        if (is_steady(window))
            return leaks_add(arena, leaks,
                             (struct leak){candidate->stack, false, length, window->objects,
                                           window->bytes,
                                           2 * poisson_square_root(window->variance)});
        if (!wait && total >= MIN_THIN_SAMPLES && total < 2 * LEAKS_MIN_SAMPLES &&
            young * 3 >= total && young < total)
            wait = (int64_t)((double)length / total * (2 * LEAKS_MIN_SAMPLES - total));
    }
    if (wait && (leaks->thin_count++ == 0 || wait < leaks->thin_wait))
        leaks->thin_wait = wait;
}

static int larger_first(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(((const struct snapshot_row *)right)->values[LIVE_BYTES],
                      ((const struct snapshot_row *)left)->values[LIVE_BYTES]);
}

// A stack has a row for each size. Those with nothing live come last, and still tell of lifetimes.
static void choose(struct search *search, const struct snapshot *snapshot) {
    for (const struct snapshot_row *row = snapshot->rows; row < snapshot->rows + snapshot->count;
         row++) {
        const struct counters_row *source = snapshot_source(snapshot, row);
        uint32_t *index = table_find(&search->indexes, source->stack);
        if (!index && source->stack && row->values[LIVE_BYTES] > 0 && search->count < MAX_STACKS &&
            counters_is_own(source) && (index = table_put(&search->indexes, source->stack)))
            *index = (uint32_t)++search->count;
        if (!index)
            continue;
        struct candidate *candidate = &search->candidates[*index - 1];
        int64_t min_age = OUTLIVES_BY * heap_longest_life(source);
        candidate->stack = source->stack;
        candidate->min_age = min_age > candidate->min_age ? min_age : candidate->min_age;
    }
}

void survivors_find(struct arena *arena, struct leaks *leaks) {
    struct snapshot *snapshot = snapshot_take(arena, &heap_counters, heap_read);
    struct search search = {ARENA_NEW(arena, struct candidate, MAX_STACKS),
                            .indexes.allocator = &arena->allocator, .now = clock_coarse()};
    if (!snapshot || !search.candidates)
        return;
    search.life = search.now - self.started;
    sort(&arena->allocator, snapshot->rows, snapshot->count, sizeof *snapshot->rows, larger_first,
         NULL);
    choose(&search, snapshot);
    live_each(count_sample, &search);
    for (size_t i = 0; i < search.count; i++)
        judge(arena, &search, &search.candidates[i], leaks);
}
