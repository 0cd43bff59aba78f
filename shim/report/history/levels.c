#include "shim/report/history/levels.h"

#include "shim/process/self.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/report/history/intervals.h"
#include "shim/report/memory/arenas.h"
#include "shim/stack/capture.h"
#include "shim/support/extremes.h"
#include "shim/support/sort.h"
#include "shim/support/table.h"

enum { FEW_SAMPLES = 8 };

// A cell lasts at least this part of its age.
enum { CELL_PART = 12 };

enum { ALLOCATED_OBJECTS, ALLOCATED, OBJECTS, BYTES };

struct search {
    struct arena *arena;
    struct levels *levels;
    struct table indexes; // by key_of, plus 1
    int64_t now;
    stack_id collector;
};

// The cells end at the history's points, as far back as those go.
static void cut_cells(struct levels *levels, int64_t now) {
    const struct history *history = history_get();
    int64_t *ages = levels->ages, life = now - self.started;
    size_t count = 0;
    for (size_t point = history->count; point-- > 0 && count < LEVELS_MAX_CELLS;) {
        int64_t age = now - history->points[point].time;
        if (point == 0 || age >= ages[count] + larger(ages[count] / CELL_PART, SECOND / 2))
            ages[++count] = age;
        if (ages[count] == age)
            levels->survived[count] = (float)history->points[point].survived;
    }
    levels->recorded_cells = count;
    for (; count < LEVELS_MAX_CELLS && ages[count] < life; count++)
        ages[count + 1] = smaller(ages[count] + larger(ages[count] / CELL_PART, SECOND), life);
    levels->cell_count = count;
}

static uint64_t age_at(const void *ages, size_t index) {
    return (uint64_t)((const int64_t *)ages)[index + 1];
}

static size_t cell_at(const struct levels *levels, int64_t age) {
    return sort_first_from(levels->ages, levels->cell_count, (uint64_t)age, age_at);
}

// It is rounded down, so that nothing seems older than the process.
static int64_t age_of(const struct search *search, uint32_t born) {
    return larger((int32_t)((uint32_t)(search->now / LIVE_TIME_UNIT) - born - 1) * LIVE_TIME_UNIT,
                  0);
}

// What a collector allocates for its own books is no more its caller's than its pages are.
static stack_id charged_for(const struct search *search, stack_id stack) {
    frame frames[4];
    size_t depth = stacks_read(stack, frames, COUNT_OF(frames));
    for (size_t i = 0; i < depth && !(frames[i] & FRAME_INTERPRETED); i++)
        if (frames[i] == FRAME_COLLECTOR)
            return search->collector;
    return stack;
}

static uint64_t key_of(stack_id stack, bool is_mapping) {
    return (uint64_t)stack << 1 | is_mapping;
}

static struct levels_stack *find(const struct search *search, const struct counters_row *row,
                                 bool is_mapping) {
    const uint32_t *index = table_find(&search->indexes, key_of(row->stack, is_mapping));
    return index ? &search->levels->stacks[*index - 1] : NULL;
}

// Follows `own` as a part of `charged`, which is most often the same.
static struct levels_stack *follow(struct search *search, stack_id own, stack_id charged,
                                   bool is_mapping) {
    struct levels *levels = search->levels;
    const uint32_t *known = table_find(&search->indexes, key_of(charged, is_mapping));
    uint32_t number = known ? *known : (uint32_t)levels->count + 1;
    struct levels_stack *stack = &levels->stacks[number - 1];
    if (!known)
        *stack = (struct levels_stack){
            charged, is_mapping,
            .cells = ARENA_NEW(search->arena, struct levels_cell, levels->cell_count + 1)};
    if (!stack->cells)
        return NULL;
    levels->count += !known;
    for (int i = 0; i < 2; i++) {
        uint32_t *index = table_put(&search->indexes, key_of(i ? own : charged, is_mapping));
        if (index)
            *index = number;
    }
    return stack;
}

static void add_row(const struct search *search, struct levels_stack *stack,
                    const struct counters_row *row, const int64_t values[SNAPSHOT_VALUES]) {
    double held = (double)values[BYTES], allocated = (double)values[ALLOCATED];
    double size = stack->is_mapping ? held / (double)larger(values[OBJECTS], 1)
                                    : allocated / (double)larger(values[ALLOCATED_OBJECTS], 1);
    stack->held += held;
    if (size > 0)
        stack->block_size += (size - stack->block_size) * (held + 1) / (stack->held + 1);
    if (stack->is_mapping) {
        stack->variance += held * size * (double)(counters_one_in(row->label) - 1);
        return;
    }
    int64_t age = age_of(search, row->born);
    struct levels_cell *cell = &stack->cells[cell_at(search->levels, age)];
    cell->largest_block = size > cell->largest_block ? (float)size : cell->largest_block;
    stack->allocated += allocated;
    stack->age = larger(stack->age, age);
    stack->survivor_age = larger(stack->survivor_age, 2 * heap_longest_life(row));
    stack->sample_bytes = heap_sample_bytes(row);
}

static void add_objects(struct levels_stack *stack, const struct counters_row *row, double held) {
    stack->is_collected = true;
    stack->freed += (double)row->freed;
    if (heap_age_of(row->label) != RUNTIME_SURVIVOR)
        return;
    stack->held += held;
    stack->block_size +=
        ((double)heap_size_of(row->label) - stack->block_size) * (held + 1) / (stack->held + 1);
    stack->sample_bytes = heap_size_of(row->label) ? heap_sample_bytes(row) : 0;
}

// A row that is empty now is kept, since its fall may explain another's rise.
static void read_mapped(const struct counters_row *row, int64_t values[SNAPSHOT_VALUES]) {
    for (size_t column = 0; mappings_row_owner(row) == MAPPINGS_OF_HOST && column <= BYTES;
         column++)
        values[column] = column == ALLOCATED_OBJECTS ? 1 : row->values[column];
}

static int larger_first(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(((const struct snapshot_row *)right)->values[BYTES],
                      ((const struct snapshot_row *)left)->values[BYTES]);
}

static void add_stacks(struct search *search, struct snapshot *snapshot, bool is_mapping) {
    struct snapshot_row *rows = snapshot->rows, *end = rows + snapshot->count;
    size_t limit = search->levels->count + LEVELS_MAX_STACKS;
    sort(&search->arena->allocator, rows, snapshot->count, sizeof *rows, larger_first, NULL);
    for (const struct snapshot_row *row = rows; row < end; row++) {
        const struct counters_row *source = snapshot_source(snapshot, row);
        struct levels_stack *stack = find(search, source, is_mapping);
        if (!stack && source->stack && search->levels->count < limit &&
            (is_mapping || row->values[BYTES] > 0 || heap_longest_life(source) > 2 * SECOND))
            stack = follow(search, source->stack,
                           is_mapping ? arenas_stack(source) : charged_for(search, source->stack),
                           is_mapping);
        if (!is_mapping && heap_age_of(source->label)) {
            if (stack)
                add_objects(stack, source, (double)row->values[BYTES]);
        } else if (stack || !is_mapping)
            add_row(search, stack ? stack : search->levels->stacks, source, row->values);
    }
}

static void add_sample(uintptr_t address, const struct live_record *record, void *argument) {
    (void)address;
    const struct search *search = argument;
    struct levels_stack *stack = record->row ? find(search, record->row, false) : NULL;
    if (!stack)
        return;
    int64_t age = age_of(search, record->born);
    double bytes = (double)record->weight * (double)record->size;
    double variance = bytes * (bytes - (double)record->size);
    struct levels_cell *cell = &stack->cells[cell_at(search->levels, age)];
    enum runtime_age reached = heap_age_of(record->row->label);
    stack->oldest[reached] = larger(stack->oldest[reached], age + 1);
    if (!stack->newest[reached] || age < stack->newest[reached])
        stack->newest[reached] = age + 1;
    if (reached == RUNTIME_OLD) {
        stack->untested += bytes;
        cell->untested += (float)bytes;
        cell->untested_variance += (float)variance;
    }
    if (reached == RUNTIME_YOUNG || reached == RUNTIME_OLD)
        return;
    stack->variance += variance;
    if (age >= stack->survivor_age && counters_is_own(record->row)) {
        cell->survivors += (float)bytes;
        cell->variance += (float)variance;
    }
}

// Leaves in each cell's `level` the change from the next newer one.
static void replay(const struct search *search) {
    const struct history *history = history_get();
    struct levels *levels = search->levels;
    for (size_t point = 1; point < history->count; point++) {
        size_t cell = cell_at(levels, larger(search->now - history->points[point].time, 0) + 1);
        for (struct intervals_reader in = intervals_read(history, point, HISTORY_HEAP);
             intervals_next(&in);) {
            const struct change *change = &in.change;
            bool is_mapping = change->table == HISTORY_MMAP;
            if ((!is_mapping && change->table != HISTORY_HEAP) || cell == levels->cell_count)
                continue;
            const struct counters_row *row =
                counters_get(history_tables[change->table], change->id);
            enum runtime_age age = is_mapping ? RUNTIME_UNCOLLECTED : heap_age_of(row->label);
            struct levels_stack *stack = find(search, row, is_mapping);
            stack = stack || is_mapping || age ? stack : levels->stacks;
            if (stack && (!age || age == RUNTIME_SURVIVOR)) {
                stack->cells[cell].was_collected = age;
                stack->cells[cell].allocated += (float)change->values[ALLOCATED];
                stack->cells[cell + 1].level -= (float)change->values[BYTES];
            }
        }
    }
}

// Before the history, a stack that holds a few blocks, as a vector does, grew with its largest. One
// that did its allocating early, as it filled a cache, has lost its blocks evenly since, until the
// longest-lived one went. One that frees its blocks late, and has freed few since, may be in a
// tooth of a slow sawtooth, and so may have been as high before. Any other is taken to be constant.
static void extend_back(const struct levels *levels, struct levels_stack *stack) {
    struct levels_cell *cells = stack->cells;
    size_t first = levels->recorded_cells, last = levels->cell_count;
    double recent = 0, level = cells[first].level;
    for (size_t i = 0; i < first; i++)
        recent += cells[i].allocated;
    for (size_t i = last; i-- > first;)
        if (cells[i].largest_block < cells[i + 1].largest_block)
            cells[i].largest_block = cells[i + 1].largest_block;
    double largest = cells[first].largest_block, freed = stack->allocated - recent - level;
    int64_t reach = levels->ages[first], life = stack->survivor_age / 2;
    int64_t emptied = larger(stack->age - life, reach);
    bool is_buffer = level > 0.9 * largest && level < 8 * largest;
    bool has_drained = stack->age > emptied && life > stack->age / 4 &&
                       4 * recent * (double)stack->age <= stack->allocated * (double)reach;
    for (size_t i = first + 1; i <= last; i++) {
        double draining = (double)larger(smaller(levels->ages[i], stack->age) - emptied, 0);
        if (is_buffer)
            cells[i].level = (float)(level * cells[i].largest_block / largest);
        else if (has_drained)
            cells[i].level = (float)(level + freed * draining / (double)(stack->age - emptied));
        else if (life > reach / 2 && recent < 1.1 * (stack->held - level))
            cells[i].level = (float)stack->held;
    }
}

// A level can come out below zero, if the history has folded some of the stack's changes away.
static void finish(struct levels *levels, struct levels_stack *stack) {
    struct levels_stack *rest = levels->stacks;
    double level = stack->held, highest = 0;
    for (size_t i = 0; i <= levels->cell_count; i++) {
        level += stack->cells[i].level;
        stack->cells[i].level = (float)greater(level, 0);
    }
    stack->held = stack->cells[0].level; // rounded as the levels are
    stack->sample_bytes =
        stack->held > 0 && stack != rest ? stack->variance / stack->held : stack->sample_bytes;
    if (stack->is_collected)
        return;
    if (stack != rest)
        extend_back(levels, stack);
    for (size_t i = 0; i <= levels->cell_count; i++)
        highest = greater(highest, stack->cells[i].level);
    stack->is_small = stack != rest && highest < FEW_SAMPLES * stack->sample_bytes;
    if (!stack->is_small)
        return;
    for (size_t i = 0; i <= levels->cell_count; i++) {
        rest->cells[i].level += stack->cells[i].level;
        rest->cells[i].allocated += stack->cells[i].allocated;
    }
    rest->held = rest->cells[0].level;
    rest->block_size +=
        (stack->block_size - rest->block_size) * (stack->held + 1) / (rest->held + 1);
    rest->sample_bytes +=
        (stack->sample_bytes - rest->sample_bytes) * (stack->held + 1) / (rest->held + 1);
}

struct levels *levels_gather(struct arena *arena) {
    struct levels *levels = ARENA_NEW(arena, struct levels, 1);
    struct snapshot *heap = snapshot_take(arena, &heap_counters, heap_read);
    struct snapshot *mapped = snapshot_take(arena, &mappings_counters, read_mapped);
    static SERVER_STATE stack_id collector; // held for good
    collector = collector ? collector : capture_made_up(FRAME_COLLECTOR);
    struct search search = {
        arena, levels, {.allocator = &arena->allocator}, clock_now(), collector};
    if (!levels || !heap || !mapped)
        return NULL;
    cut_cells(levels, search.now);
    if (!follow(&search, 0, 0, false))
        return NULL;
    arenas_examine(arena, mapped);
    add_stacks(&search, heap, false);
    add_stacks(&search, mapped, true);
    replay(&search);
    live_each(add_sample, &search);
    for (size_t i = 0; i < levels->count; i++)
        finish(levels, &levels->stacks[i]);
    return levels;
}
