#include "shim/profiles/store/counters.h"

#include "shim/process/self.h"
#include "shim/support/hash.h"

_Static_assert(sizeof(struct counters_row) <= COUNTERS_ROW_SIZE, "a row fits its slot");

// A table asks to be reclaimed each time that it has grown by 1 MiB.
enum { RECLAIM_STEP = 8 << 10 };

// A request's table is short-lived, so it may keep more.
enum { REQUEST_IDLE_LIMIT = COUNTERS_LIMIT / 4 };

// A lasting table joins its list when it is first used.
static _Atomic(struct counters *) lasting_tables;
static SERVER_STATE struct counters *request_tables;

struct key {
    stack_id stack;
    struct counters_label label;
    uint64_t origin;
};

static uint32_t hash_of(const struct key *key) {
    uint64_t hash = hash_word(key->origin + key->stack, key->label.words[0] * HASH_GOLDEN);
    return (uint32_t)hash_word(hash, key->label.words[1]);
}

static bool has_key(const void *record, const void *wanted) {
    const struct counters_row *row = record;
    const struct key *key = wanted;
    return row->stack == key->stack && row->origin == key->origin &&
           row->label.words[0] == key->label.words[0] && row->label.words[1] == key->label.words[1];
}

struct counters_row *counters_find(struct counters *table, stack_id stack,
                                   struct counters_label label) {
    struct key key = {stack, label, self_identity()};
    struct slot_index_query query = {hash_of(&key), has_key, &key};
    uint32_t id = slot_index_find(&table->by_key, &table->rows, &query);
    if (!id)
        return NULL;
    struct counters_row *row = slots_get(&table->rows, id);
    uint32_t now = atomic_load_explicit(&table->births, memory_order_relaxed);
    atomic_store_explicit(&row->last_used, now, memory_order_relaxed);
    return row;
}

static void list_table(struct counters *table) {
    if (table->is_listed || atomic_exchange(&table->is_listed, true))
        return;
    table->next = lasting_tables;
    while (!atomic_compare_exchange_weak(&lasting_tables, &table->next, table))
        ;
}

// The caller holds the row.
static uint32_t add_row(struct counters *table, const struct key *key) {
    list_table(table);
    uint32_t id = key->stack ? slots_take(&table->rows) : 0;
    struct counters_row *row = counters_get(table, id ? id : COUNTERS_OVERFLOW);
    if (!id) {
        counters_hold(row);
        return COUNTERS_OVERFLOW;
    }
    stacks_hold(key->stack);
    ++*stacks_row_count(key->stack);
    row->stack = key->stack;
    row->label = key->label;
    row->origin = key->origin;
    row->last_used = ++table->births;
    slots_publish(&row->slot);
    struct slot_index_query query = {hash_of(key), has_key, key};
    id = slot_index_add(&table->by_key, &table->rows, &query, id);
    high_water_check(&table->mark, table->rows.count, RECLAIM_STEP);
    return id;
}

struct counters_row *counters_row(struct counters *table, stack_id stack,
                                  struct counters_label label) {
    struct counters_row *row = counters_find(table, stack, label);
    return likely(row)
               ? row
               : counters_get(table, add_row(table, &(struct key){stack, label, self_identity()}));
}

uint32_t counters_id(struct counters *table, stack_id stack, struct counters_label label) {
    struct key key = {stack, label, self_identity()};
    struct slot_index_query query = {hash_of(&key), has_key, &key};
    uint32_t id = slot_index_find(&table->by_key, &table->rows, &query);
    id = id ? id : add_row(table, &key);
    counters_release(counters_get(table, id));
    return id;
}

void counters_record(struct counters *table, stack_id stack, struct counters_label label,
                     int64_t count, int64_t amount) {
    struct counters_row *row = counters_row(table, stack, label);
    counters_add(row, COUNTERS_COUNT, count);
    counters_add(row, COUNTERS_AMOUNT, amount);
    counters_release(row);
}

uint32_t counters_next(const struct counters *table, uint32_t id) {
    if (id >= COUNTERS_LIMIT)
        return id + 1 < COUNTERS_END ? id + 1 : 0;
    id = slots_next(&table->rows, id);
    return id ? id : COUNTERS_OVERFLOW;
}

// Of the rows without a stack, only the inherited one has an origin.
bool counters_is_own(const struct counters_row *row) {
    return row->origin == self.identity || row->origin == 0;
}

static void release_stack(const struct counters_row *row) {
    --*stacks_row_count(row->stack);
    stacks_release(row->stack);
}

uint32_t counters_reclaim(struct counters *table, uint32_t id) {
    struct counters_row *row = counters_get(table, id);
    if (!slots_retire(&row->slot))
        return 0;
    bool is_own = counters_is_own(row);
    struct counters_row *into =
        counters_get(table, is_own ? COUNTERS_RECLAIMED : COUNTERS_INHERITED);
    if (table->merge_peak)
        table->merge_peak(into, row);
    for (size_t column = 0; column < COUNTERS_RISING; column++)
        into->values[column] += row->values[column];
    slot_index_remove(&table->by_key, hash_of(&(struct key){row->stack, row->label, row->origin}),
                      id);
    release_stack(row);
    slots_free(&table->rows, id);
    return is_own ? COUNTERS_RECLAIMED : COUNTERS_INHERITED;
}

static void destroy(void *argument) {
    struct counters *table = argument, **link = &request_tables;
    while (*link != table)
        link = &(*link)->next;
    *link = table->next;
    for (uint32_t id = 0; (id = slots_next(&table->rows, id));)
        release_stack(counters_get(table, id));
    if (table->rows.count >= RECLAIM_STEP)
        server_jobs_post(SERVER_JOB_RECLAIM);
    slot_index_destroy(&table->by_key);
    slots_destroy(&table->rows);
}

struct counters *counters_create(struct arena *arena) {
    struct counters *table = ARENA_NEW(arena, struct counters, 1);
    if (!table || !arena_on_release(arena, destroy, table))
        return NULL;
    *table = (struct counters)COUNTERS_TABLE(.is_listed = true, .next = request_tables);
    table->rows.heritage = PAGES_NOT_INHERITED;
    table->idle_limit = REQUEST_IDLE_LIMIT;
    return request_tables = table;
}

void counters_each_table(void (*visit)(struct counters *table)) {
    for (struct counters *table = lasting_tables; table; table = table->next)
        visit(table);
    for (struct counters *table = request_tables; table; table = table->next)
        visit(table);
}

void counters_after_fork(uint64_t parent) {
    for (struct counters *table = lasting_tables; table; table = table->next) {
        struct counters_row *inherited = counters_get(table, COUNTERS_INHERITED);
        inherited->origin = parent;
        for (uint32_t id = COUNTERS_OVERFLOW; id < COUNTERS_INHERITED; id++)
            for (size_t column = 0; column < COUNTERS_RISING; column++)
                inherited->values[column] +=
                    atomic_exchange(&counters_get(table, id)->values[column], 0);
        table->mark.is_passed = false;
    }
}
