// Each chunk starts with a bitmap of its slots, which fills the first few of them. A set bit means
// taken. Slots are given out lowest first, so that a table that has shrunk has its high pages free.
#include "shim/base/memory/slots.h"

#include <string.h>

enum { WORD_BITS = 64 };

// A trim keeps other threads out of this many words of the bitmap at a time.
enum { MAX_CLAIMED_WORDS = 256 };

static uint32_t slots_in(unsigned chunk) {
    return chunk ? slots_first_in(chunk) : 1U << SLOTS_FIRST_BITS;
}

static uint32_t bitmap_slots_in(const struct slots *slots, unsigned chunk) {
    return (slots_in(chunk) / 8 + slots->size - 1) / slots->size;
}

// The word of the bitmap with this number, or NULL if its chunk is not mapped.
static _Atomic uint64_t *word_at(const struct slots *slots, uint32_t number) {
    unsigned chunk = slots_chunk_of(number * WORD_BITS);
    _Atomic uint64_t *bitmap = (_Atomic uint64_t *)(void *)slots->chunks[chunk];
    return bitmap ? &bitmap[number - slots_first_in(chunk) / WORD_BITS] : NULL;
}

static bool map_chunk(struct slots *slots, unsigned chunk) {
    size_t size = (size_t)slots_in(chunk) * slots->size;
    uint64_t *bitmap = pages_map(size, slots->heritage);
    if (!bitmap)
        return false;
    for (uint32_t i = 0; i < bitmap_slots_in(slots, chunk); i++)
        bitmap[i / WORD_BITS] |= UINT64_C(1) << i % WORD_BITS;
    char *none = NULL;
    if (!atomic_compare_exchange_strong(&slots->chunks[chunk], &none, (char *)bitmap))
        pages_unmap(bitmap, size);
    return true;
}

static void raise_to(_Atomic uint32_t *value, uint32_t least) {
    for (uint32_t old = *value; old < least && !atomic_compare_exchange_weak(value, &old, least);)
        ;
}

uint32_t slots_take(struct slots *slots) {
    for (uint32_t number = slots->search_from; number < slots->limit / WORD_BITS; number++) {
        if (!word_at(slots, number) && !map_chunk(slots, slots_chunk_of(number * WORD_BITS)))
            return 0;
        _Atomic uint64_t *word = word_at(slots, number);
        for (uint64_t taken = *word; ~taken;) {
            unsigned bit = (unsigned)__builtin_ctzll(~taken);
            if (atomic_compare_exchange_weak(word, &taken, taken | UINT64_C(1) << bit)) {
                raise_to(&slots->words_used, number + 1);
                slots->count++;
                return number * WORD_BITS + bit;
            }
        }
        // This may pass over a slot that was freed just now, until the next trim.
        uint32_t full = number;
        atomic_compare_exchange_strong(&slots->search_from, &full, number + 1);
    }
    return 0;
}

uint32_t slots_next(const struct slots *slots, uint32_t id) {
    for (id++; id / WORD_BITS < slots->words_used; id++) {
        uint64_t taken = *word_at(slots, id / WORD_BITS) >> id % WORD_BITS;
        if (!taken) {
            id |= WORD_BITS - 1;
            continue;
        }
        id += (uint32_t)__builtin_ctzll(taken);
        unsigned chunk = slots_chunk_of(id);
        if (id - slots_first_in(chunk) >= bitmap_slots_in(slots, chunk) &&
            ((const struct slot *)slots_get(slots, id))->state)
            return id;
    }
    return 0;
}

void slots_free(struct slots *slots, uint32_t id) {
    // A thread with a stale id may be reading the state, which is 0 already.
    memset((struct slot *)slots_get(slots, id) + 1, 0, slots->size - sizeof(struct slot));
    *word_at(slots, id / WORD_BITS) &= ~(UINT64_C(1) << id % WORD_BITS);
    slots->count--;
}

static bool claim_word(struct slots *slots, uint32_t number) {
    uint64_t none = 0;
    return atomic_compare_exchange_strong(word_at(slots, number), &none, UINT64_MAX);
}

// Claims each run of empty words, so that nobody takes a slot there while its pages are discarded.
// A run never leaves its chunk, since the next chunk's first word marks its own bitmap as taken.
void slots_trim(struct slots *slots) {
    for (uint32_t first = 0, used = slots->words_used; first < used; first++) {
        uint32_t count = 0;
        while (count < MAX_CLAIMED_WORDS - first % MAX_CLAIMED_WORDS && first + count < used &&
               claim_word(slots, first + count))
            count++;
        if (count == 0)
            continue;
        pages_discard(slots_get(slots, first * WORD_BITS), (size_t)count * WORD_BITS * slots->size);
        for (uint32_t i = 0; i < count; i++)
            *word_at(slots, first + i) = 0;
        first += count - 1;
    }
    slots->search_from = 0;
}

void slots_destroy(struct slots *slots) {
    for (unsigned chunk = 0; chunk < SLOTS_CHUNKS && slots->chunks[chunk]; chunk++)
        pages_unmap(atomic_exchange(&slots->chunks[chunk], NULL),
                    (size_t)slots_in(chunk) * slots->size);
    slots->count = slots->search_from = slots->words_used = 0;
}
