// The second test in report/history/leaks.h.
#include "shim/report/history/leaks.h"

#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/report/history/history.h"
#include "shim/support/poisson.h"
#include "shim/support/sort.h"
#include "shim/support/table.h"

// The stacks that have grown most of late are examined.
enum { MAX_STACKS = 256 };

// The history is cut into CELLS. Each window is the latest half of the one before, in STEPS.
enum { CELLS = 128, STEPS = 16, WINDOWS = 4 };

// A window's rise must be this many standard errors: of its own steps, and of sampling.
#define MIN_STEADINESS 4.5
#define MIN_SIGNIFICANCE 3.0

enum { OBJECTS = COUNTERS_RISING, BYTES };

// Levels are counted from the present one, and cells from the present backward.
struct candidate {
    stack_id stack;
    double held;
    double variance;        // of `held`
    int64_t level, objects; // while the history is replayed
    int64_t levels[CELLS + 1], counts[CELLS + 1],
        peaks[CELLS + 1]; // at a cell's end; highest in it
};

struct search {
    enum history_table table;
    struct candidate *candidates;
    size_t count;
    struct table indexes; // by stack, plus 1
};

static void read_levels(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    values[BYTES] = row->values[BYTES];
}

static void read_mapped_levels(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    if (mappings_row_owner(row) == MAPPINGS_OF_HOST)
        read_levels(row, values);
}

static int larger_first(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(((const struct snapshot_row *)right)->values[BYTES],
                      ((const struct snapshot_row *)left)->values[BYTES]);
}

static struct candidate *find(const struct search *search, uint32_t id) {
    const uint32_t *index =
        table_find(&search->indexes, counters_get(history_tables[search->table], id)->stack);
    return index ? &search->candidates[*index - 1] : NULL;
}

static void add_held(const struct search *search, struct candidate *candidate,
                     const struct counters_row *row) {
    double bytes = (double)row->values[BYTES], one_in = (double)counters_one_in(row->label);
    candidate->held += bytes;
    if (search->table == HISTORY_HEAP)
        candidate->variance += bytes * heap_sample_bytes(row);
    else if (row->values[OBJECTS] > 0)
        candidate->variance += bytes * (one_in - 1) * bytes / (double)row->values[OBJECTS];
}

static void choose(struct arena *arena, struct search *search) {
    const struct history *history = history_get();
    int64_t first = history->points[0].time, last = history->points[history->count - 1].time;
    struct snapshot *growth = history_snapshot(
        arena, search->table, search->table == HISTORY_MMAP ? read_mapped_levels : read_levels,
        history_find(history->points, history->count, last - (last - first) / 4, last));
    if (!growth)
        return;
    sort(&arena->allocator, growth->rows, growth->count, sizeof *growth->rows, larger_first, NULL);
    for (size_t i = 0; i < growth->count && growth->rows[i].values[BYTES] > 0; i++) {
        stack_id stack = snapshot_source(growth, &growth->rows[i])->stack;
        uint32_t *index =
            stack && search->count < MAX_STACKS ? table_put(&search->indexes, stack) : NULL;
        if (index && !*index) {
            search->candidates[search->count].stack = stack;
            *index = (uint32_t)++search->count;
        }
    }
    for (uint32_t id = 0; (id = counters_next(growth->table, id));)
        if (find(search, id))
            add_held(search, find(search, id), counters_get(growth->table, id));
}

static void undo_interval(const struct search *search, size_t point) {
    const struct history *history = history_get();
    for (size_t i = history->points[point - 1].end; i < history->points[point].end; i++) {
        const struct change *change = &history->changes[i];
        struct candidate *candidate =
            change->table == search->table ? find(search, change->id) : NULL;
        if (candidate) {
            candidate->level -= change->values[BYTES];
            candidate->objects -= change->values[OBJECTS];
        }
    }
}

// Returns the length of the history.
static int64_t replay(const struct search *search) {
    const struct history *history = history_get();
    struct candidate *first = search->candidates, *end = first + search->count;
    size_t point = history->count - 1;
    int64_t last = history->points[point].time, length = last - history->points[0].time;
    for (size_t cell = 0; cell <= CELLS; cell++) {
        int64_t time = last - length / CELLS * (int64_t)cell;
        for (struct candidate *candidate = first; candidate < end; candidate++)
            candidate->peaks[cell] = candidate->level;
        for (; point > 0 &&
               (history->points[point].time + history->points[point - 1].time) / 2 > time;
             point--) {
            undo_interval(search, point);
            for (struct candidate *candidate = first; candidate < end; candidate++)
                if (candidate->level > candidate->peaks[cell])
                    candidate->peaks[cell] = candidate->level;
        }
        for (struct candidate *candidate = first; candidate < end; candidate++) {
            candidate->levels[cell] = candidate->level;
            candidate->counts[cell] = candidate->objects;
        }
    }
    return length;
}

// Two standard errors of the rise over the latest `cells`, or -1 if that is no steady rise.
static double judge(const struct candidate *candidate, size_t cells) {
    const int64_t *levels = candidate->levels;
    size_t step = cells / STEPS;
    double rise = -(double)levels[cells], squares = 0;
    for (size_t cell = 0; cell < cells; cell += step) {
        double deviation = (double)(levels[cell] - levels[cell + step]) - rise / STEPS;
        squares += deviation * deviation;
    }
    double error = poisson_square_root(squares * STEPS / (STEPS - 1));
    double sample_bytes = candidate->held > 0 ? candidate->variance / candidate->held : 0;
    double noise = poisson_square_root(sample_bytes * (2 * candidate->held - rise));
    if (rise <= MIN_STEADINESS * error || rise <= MIN_SIGNIFICANCE * noise ||
        -(double)levels[2 * step] < rise / 32 || -(double)levels[4 * step] < rise / 12)
        return -1;
    for (size_t cell = cells + 1; cell <= CELLS; cell++)
        if (-(double)candidate->peaks[cell] < rise / 2)
            return -1;
    return 2 * error;
}

void trends_find(struct arena *arena, struct leaks *leaks, bool in_mappings) {
    struct search search = {in_mappings ? HISTORY_MMAP : HISTORY_HEAP,
                            ARENA_NEW(arena, struct candidate, MAX_STACKS),
                            .indexes.allocator = &arena->allocator};
    if (!search.candidates || history_get()->count < 2)
        return;
    choose(arena, &search);
    int64_t length = replay(&search);
    for (const struct candidate *candidate = search.candidates;
         candidate < search.candidates + search.count; candidate++) {
        for (size_t window = 0; window < WINDOWS && length >> window >= LEAKS_SHORTEST_WINDOW;
             window++) {
            size_t cells = CELLS >> window;
            double margin = judge(candidate, cells);
            double objects = -(double)candidate->counts[cells] / (in_mappings ? 1 : COUNTERS_ONE);
            if (margin >= 0)
                leaks_add(arena, leaks,
                          (struct leak){candidate->stack, in_mappings, length >> window,
                                        objects > 1 ? objects : 1,
                                        -(double)candidate->levels[cells], margin});
        }
    }
}
