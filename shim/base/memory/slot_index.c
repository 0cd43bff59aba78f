#include "shim/base/memory/slot_index.h"

// A bucket is one cache line. An entry is an id, under the top bits of its hash, or 0 if it is
// free.
enum { BUCKET_ENTRIES = 16, BUCKET_SIZE = BUCKET_ENTRIES * sizeof(uint32_t) };
enum { ID_MASK = (1 << SLOTS_ID_BITS) - 1 };

static size_t level_size(size_t level) {
    return level_hash_bucket_count(level) * BUCKET_SIZE;
}

static uint32_t entry_for(uint32_t hash, uint32_t id) {
    return (hash & ~(uint32_t)ID_MASK) | id;
}

uint32_t slot_index_find(const struct slot_index *index, const struct slots *slots,
                         const struct slot_index_query *query) {
    uint32_t hash = query->hash;
    _Atomic uint32_t *entries;
    for (size_t level = 0; (entries = level_hash_bucket(&index->buckets, BUCKET_SIZE, level, hash));
         level++) {
        for (size_t i = 0; i < BUCKET_ENTRIES; i++) {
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

static void add_entry(struct slot_index *index, const struct slots *slots, uint32_t hash,
                      uint32_t id) {
    _Atomic uint32_t *entries;
    for (size_t level = 0; (entries = level_hash_make_bucket(&index->buckets, BUCKET_SIZE, level,
                                                             hash, slots->heritage));
         level++) {
        for (size_t i = 0; i < BUCKET_ENTRIES; i++) {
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
// added while its level is being discarded is lost, so its key may get a second slot.
void slot_index_remove(struct slot_index *index, uint32_t hash, uint32_t id) {
    enum { FIRST_DISCARDED = 3 };
    _Atomic uint32_t *entries;
    for (size_t level = 0; (entries = level_hash_bucket(&index->buckets, BUCKET_SIZE, level, hash));
         level++) {
        for (size_t i = 0; i < BUCKET_ENTRIES; i++) {
            if (entries[i] != entry_for(hash, id))
                continue;
            entries[i] = 0;
            if (--index->counts[level] == 0 && level >= FIRST_DISCARDED)
                pages_discard(index->buckets.levels[level], level_size(level));
            return;
        }
    }
}

void slot_index_destroy(struct slot_index *index) {
    for (size_t level = 0; index->buckets.levels[level]; level++) {
        pages_unmap(atomic_exchange(&index->buckets.levels[level], NULL), level_size(level));
        index->counts[level] = 0;
    }
}
