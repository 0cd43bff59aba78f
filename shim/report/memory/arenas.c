#include "shim/report/memory/arenas.h"

#include "shim/profiles/memory/linked/linked.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/profiles/memory/own_heaps.h"
#include "shim/runtimes/exports.h"
#include "shim/stack/capture.h"
#include "shim/support/sort.h"
#include "shim/symbols/symbols.h"

#include <string.h>

// Each caller of mmap is examined once. A program has few.
enum { MAX_CALLERS = 256 };
static SERVER_STATE struct caller {
    uintptr_t address;
    const struct own_heap *heap; // or NULL
} callers[MAX_CALLERS];
static SERVER_STATE size_t caller_count;

// Of each heap that has been met. They are held for good.
static SERVER_STATE stack_id stacks[OWN_HEAPS_COUNT];

static const struct caller *find_caller(uintptr_t address) {
    for (size_t i = 0; i < caller_count; i++)
        if (callers[i].address == address)
            return &callers[i];
    return NULL;
}

static bool has_function(const struct symbols_query *query, const char *starts) {
    for (size_t length; *starts; starts += length + 1) {
        length = strcspn(starts, " ");
        for (size_t i = 0; i < query->line_count; i++)
            if (strncmp(query->lines[i].name, starts, length) == 0)
                return true;
    }
    return false;
}

static const struct own_heap *identify(struct arena *arena, uintptr_t caller) {
    struct symbols_query query = {modules_look_up(arena, caller), .address = caller - 1};
    if (!query.module)
        return NULL;
    struct exports exports = exports_of(query.module);
    for (const struct own_heap *heap = own_heaps; heap < own_heaps + OWN_HEAPS_COUNT; heap++) {
        if (heap->functions && !query.lines)
            symbols_resolve(arena, &query, 1);
        if (heap->functions && query.is_named ? has_function(&query, heap->functions)
                                              : exports_find(&exports, heap->export).address != 0)
            return heap;
    }
    return NULL;
}

void arenas_examine(struct arena *arena, const struct snapshot *mappings) {
    for (size_t i = 0; i < mappings->count && caller_count < MAX_CALLERS; i++) {
        uintptr_t caller = mappings_row_caller(snapshot_source(mappings, &mappings->rows[i]));
        if (find_caller(caller))
            continue;
        const struct own_heap *heap = identify(arena, caller);
        const struct module *module = modules_look_up(arena, caller);
        if (heap && heap->shown_as == FRAME_ALLOCATOR && module &&
            linked_is_patched(module->dynamic))
            mappings_add_allocator_call(caller);
        if (heap && !stacks[heap - own_heaps])
            stacks[heap - own_heaps] = capture_made_up(heap->shown_as);
        if (caller_count < MAX_CALLERS) // another request may have run meanwhile
            callers[caller_count++] = (struct caller){caller, heap};
    }
}

stack_id arenas_stack(const struct counters_row *row) {
    const struct caller *caller = find_caller(mappings_row_caller(row));
    return caller && caller->heap ? stacks[caller->heap - own_heaps] : row->stack;
}

void arenas_explain(struct profile *profile, stack_id stack) {
    for (size_t i = 0; stack && i < OWN_HEAPS_COUNT; i++)
        if (stacks[i] == stack)
            profile_add_comment(profile, "%s is what %s has mapped for itself, in use or not. %s",
                                frame_made_up_name(own_heaps[i].shown_as), own_heaps[i].owner,
                                own_heaps[i].advice);
}

static int by_id(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(((const struct snapshot_row *)left)->id,
                      ((const struct snapshot_row *)right)->id);
}

// The id of a row that has this stack and no counts.
static uint32_t stand_in_for(struct counters *table, stack_id stack) {
    struct counters_row *row = counters_row(table, stack, (struct counters_label){{0}});
    uint32_t id = counters_next(table, 0);
    while (counters_get(table, id) != row)
        id = counters_next(table, id);
    counters_release(row);
    return id;
}

void arenas_regroup(struct arena *arena, struct profile *profile, struct snapshot *mappings) {
    arenas_examine(arena, mappings);
    for (const stack_id *stack = stacks; stack < stacks + COUNT_OF(stacks); stack++) {
        struct snapshot_row sum = {0}, *rows = mappings->rows;
        for (size_t i = mappings->count; *stack && i-- > 0;) {
            if (arenas_stack(snapshot_source(mappings, &rows[i])) != *stack)
                continue;
            for (size_t column = 0; column < SNAPSHOT_VALUES; column++)
                sum.values[column] += rows[i].values[column];
            rows[i] = rows[--mappings->count];
        }
        if (!snapshot_is_empty(&sum)) {
            sum.id = stand_in_for(mappings->table, *stack);
            rows[mappings->count++] = sum;
            arenas_explain(profile, *stack);
        }
    }
    sort(&arena->allocator, mappings->rows, mappings->count, sizeof *mappings->rows, by_id, NULL);
}
