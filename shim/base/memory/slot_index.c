#include "shim/base/memory/slot_index.h"

enum { FIRST_BUCKETS = 64, BUCKET_SIZE = 16, ID_MASK = (1 << SLOTS_ID_BITS) - 1 };

// One cache line. An entry is an id, under the top bits of its hash; 0 is an empty place.
struct slot_index_bucket {
    _Atomic uint32_t entries[BUCKET_SIZE];
};

static size_t bucket_count(size_t level) {
    return (size_t)FIRST_BUCKETS << 2 * level;
}

static size_t level_size(size_t level) {
    return bucket_count(level) * sizeof(struct slot_index_bucket);
}

// NULL if the level is not mapped.
static _Atomic uint32_t *entries_for(const struct slot_index *index, size_t level, uint32_t hash) {
    struct slot_index_bucket *buckets = index->levels[level];
    return buckets ? buckets[hash & (bucket_count(level) - 1)].entries : NULL;
}

static uint32_t entry_for(uint32_t hash, uint32_t id) {
    return (hash & ~(uint32_t)ID_MASK) | id;
}

uint32_t slot_index_find(const struct slot_index *index, const struct slots *slots,
                         const struct slot_index_query *query) {
    uint32_t hash = query->hash;
    _Atomic uint32_t *entries;
    for (size_t level = 0; level < SLOT_INDEX_LEVELS && (entries = entries_for(index, level, hash));
         level++) {
        for (size_t i = 0; i < BUCKET_SIZE; i++) {
            uint32_t entry = atomic_load_explicit(&entries[i], memory_order_acquire);
            if (likely((entry ^ hash) > ID_MASK) || entry == 0)
                continue;
            struct slot *slot = slots_get(slots, entry & ID_MASK);
            if (!slots_try_hold(slot))
                continue;
            if (query->matches(slot, query->key))
                return entry & ID_MASK;
            slots_release(slot);
        }
    }
    return 0;
}

static bool map_level(struct slot_index *index, size_t level, enum pages_heritage heritage) {
    struct slot_index_bucket *made = pages_map(level_size(level), heritage), *none = NULL;
    if (made && !atomic_compare_exchange_strong(&index->levels[level], &none, made))
        pages_unmap(made, level_size(level));
    return made != NULL;
}

static void add_entry(struct slot_index *index, const struct slots *slots, uint32_t hash,
                      uint32_t id) {
    for (size_t level = 0; level < SLOT_INDEX_LEVELS; level++) {
        if (!index->levels[level] && !map_level(index, level, slots->heritage))
            return;
        _Atomic uint32_t *entries = entries_for(index, level, hash);
        for (size_t i = 0; i < BUCKET_SIZE; i++) {
            uint32_t empty = 0;
            if (entries[i] == 0 &&
                atomic_compare_exchange_strong(&entries[i], &empty, entry_for(hash, id))) {
                index->counts[level]++;
                return;
            }
        }
    }
}

uint32_t slot_index_add(struct slot_index *index, const struct slots *slots,
                        const struct slot_index_query *query, uint32_t id) {
    add_entry(index, slots, query->hash, id);
    uint32_t first = slot_index_find(index, slots, query);
    if (first)
        slots_release(slots_get(slots, id));
    return first ? first : id;
}

// The small levels are kept even when they are empty, since they soon fill again. An entry that is
// added while its level is being discarded is lost, which is only a miss.
void slot_index_remove(struct slot_index *index, uint32_t hash, uint32_t id) {
    enum { FIRST_DISCARDED = 3 };
    _Atomic uint32_t *entries;
    for (size_t level = 0; level < SLOT_INDEX_LEVELS && (entries = entries_for(index, level, hash));
         level++) {
        for (size_t i = 0; i < BUCKET_SIZE; i++) {
            if (entries[i] != entry_for(hash, id))
                continue;
            entries[i] = 0;
            if (--index->counts[level] == 0 && level >= FIRST_DISCARDED)
                pages_discard(index->levels[level], level_size(level));
            return;
        }
    }
}

void slot_index_destroy(struct slot_index *index) {
    for (size_t level = 0; level < SLOT_INDEX_LEVELS && index->levels[level]; level++) {
        pages_unmap(atomic_exchange(&index->levels[level], NULL), level_size(level));
        index->counts[level] = 0;
    }
}
