#include "shim/support/table.h"

#include "shim/support/hash.h"

struct table_entry {
    uint64_t key;
    uint32_t value;
};

struct query {
    const struct table *table;
    uint64_t key;
};

static bool matches(uint32_t id, const void *context) {
    const struct query *query = context;
    return query->table->entries[id - 1].key == query->key;
}

uint32_t *table_find(const struct table *table, uint64_t key) {
    uint32_t id =
        index_find(&table->index, hash_word(0, key), matches, &(struct query){table, key});
    return id ? &table->entries[id - 1].value : NULL;
}

uint32_t *table_put(struct table *table, uint64_t key) {
    uint32_t *value = table_find(table, key);
    if (value)
        return value;
    if (!allocator_reserve(table->allocator, &table->entries, &table->capacity, table->count + 1,
                           sizeof *table->entries) ||
        !index_add(&table->index, table->allocator, hash_word(0, key), (uint32_t)table->count + 1))
        return NULL;
    table->entries[table->count] = (struct table_entry){key, 0};
    return &table->entries[table->count++].value;
}

void table_clear(struct table *table) {
    table->count = 0;
    index_clear(&table->index);
}

uint64_t table_key_at(const struct table *table, size_t index) {
    return table->entries[index].key;
}
