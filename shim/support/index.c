#include "shim/support/index.h"

enum { FIRST_CAPACITY = 64 };

struct index_slot {
    uint32_t hash;
    uint32_t id;
};

uint32_t index_find(const struct index *index, uint64_t hash, index_matches *matches,
                    const void *context) {
    if (index->count == 0)
        return 0;
    for (size_t probe = (uint32_t)hash;; probe++) {
        struct index_slot slot = index->slots[probe & (index->capacity - 1)];
        if (slot.id == 0 || (slot.hash == (uint32_t)hash && matches(slot.id, context)))
            return slot.id;
    }
}

static void put(struct index *index, struct index_slot slot) {
    size_t probe = slot.hash;
    while (index->slots[probe & (index->capacity - 1)].id)
        probe++;
    index->slots[probe & (index->capacity - 1)] = slot;
    index->count++;
}

bool index_add(struct index *index, struct allocator *allocator, uint64_t hash, uint32_t id) {
    if (4 * (index->count + 1) > 3 * index->capacity) {
        struct index larger = {.capacity = index->capacity ? 2 * index->capacity : FIRST_CAPACITY};
        larger.slots = allocator_array(allocator, larger.capacity, sizeof *larger.slots);
        if (!larger.slots)
            return false;
        for (size_t i = 0; i < index->capacity; i++)
            if (index->slots[i].id)
                put(&larger, index->slots[i]);
        *index = larger;
    }
    put(index, (struct index_slot){(uint32_t)hash, id});
    return true;
}

void index_clear(struct index *index) {
    for (size_t i = 0; i < index->capacity; i++)
        index->slots[i].id = 0;
    index->count = 0;
}
