#include "shim/symbols/symbols.h"

#include "shim/base/clock.h"
#include "shim/support/sort.h"
#include "shim/symbols/cache.h"
#include "shim/symbols/jit.h"
#include "shim/symbols/lookup.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static uint64_t serial_of(const struct symbols_query *query) {
    return query->module ? query->module->serial : 0;
}

static int compare_queries(const void *left, const void *right, void *context) {
    (void)context;
    const struct symbols_query *first = *(struct symbols_query *const *)left;
    const struct symbols_query *second = *(struct symbols_query *const *)right;
    return first->module != second->module ? SORT_ORDER(serial_of(first), serial_of(second))
                                           : SORT_ORDER(first->address, second->address);
}

// `queries` are sorted, and all in the one module.
static void resolve_in_module(const struct lookup *lookup, struct symbols_query **queries,
                              size_t count) {
    struct symbols_query **distinct =
        allocator_array(lookup->texts->allocator, count, sizeof(struct symbols_query *));
    size_t distinct_count = 0;
    for (size_t i = 0; distinct && i < count; i++)
        if (i == 0 || queries[i]->address != queries[i - 1]->address)
            distinct[distinct_count++] = queries[i];
    lookup_answer(lookup, distinct, distinct_count);
    for (size_t i = 1; i < count; i++)
        if (queries[i]->address == queries[i - 1]->address)
            *queries[i] = *queries[i - 1];
}

static SERVER_STATE int64_t last_deadline;

void symbols_set_last_deadline(int64_t deadline) {
    last_deadline = deadline;
}

void symbols_resolve_batch(struct arena *arena, struct symbols_query *queries, size_t count,
                           struct symbols_budget *budget) {
    cache_drop_stale();
    for (size_t i = 0; i < count; i++)
        queries[i] =
            (struct symbols_query){.module = queries[i].module, .address = queries[i].address};
    struct symbols_query **order = ARENA_NEW(arena, struct symbols_query *, count);
    if (!order)
        return;
    for (size_t i = 0; i < count; i++)
        order[i] = &queries[i];
    sort(&arena->allocator, order, count, sizeof(struct symbols_query *), compare_queries, NULL);

    struct intern texts = text_table(&arena->allocator);
    int64_t began = clock_now() - budget->spent;
    for (size_t first = 0, end = 0; first < count; first = end) {
        const struct module *module = order[first]->module;
        while (end < count && order[end]->module == module)
            end++;
        // One large module leaves some time for those after it.
        int64_t deadline = began + LOOKUP_DEBUG_TIME, left = deadline - clock_now();
        if ((end < count || !budget->is_last_batch) && left > 0)
            deadline -= left / 5;
        if (last_deadline && deadline > last_deadline)
            deadline = last_deadline;
        if (module) {
            struct lookup lookup = {module,
                                    TABLES_CODE,
                                    &texts,
                                    deadline,
                                    began + LOOKUP_ALL_TIME,
                                    !budget->is_for_others};
            resolve_in_module(&lookup, order + first, end - first);
        } else {
            char path[sizeof "/tmp/perf--2147483648.map"];
            snprintf(path, sizeof path, "/tmp/perf-%ld.map", KERNEL(getpid));
            jit_resolve(path, order + first, end - first, &texts, deadline);
        }
    }
    budget->spent = clock_now() - began;
}

void symbols_resolve(struct arena *arena, struct symbols_query *queries, size_t count) {
    symbols_resolve_batch(arena, queries, count, &(struct symbols_budget){.is_last_batch = true});
}

const char *symbols_name_variable(struct arena *arena, const struct module *module,
                                  uintptr_t address) {
    if (!module)
        return NULL;
    struct intern texts = text_table(&arena->allocator);
    struct symbols_query query = {.module = module, .address = address}, *queries[] = {&query};
    lookup_answer(
        &(struct lookup){module, TABLES_DATA, &texts, 0, clock_now() + LOOKUP_ALL_TIME, false},
        queries, 1);
    if (!query.is_named)
        return NULL;
    return query.function_offset
               ? arena_format(arena, "%s+0x%" PRIxPTR, query.lines->name, query.function_offset)
               : query.lines->name;
}
