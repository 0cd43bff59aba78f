// Records of one size that can be given back: the memory behind stacks, counters and modules.
//
// Any thread takes a slot, even in a signal handler, and nobody waits. Only the server thread frees
// one, and only if nobody holds it. Freed pages go back to the kernel but stay mapped, so a stale
// id is always safe to read. A thread that finds a slot therefore holds it first, and then checks
// that it is the one it wanted. When the table is full, slots_take fails.
#pragma once

#include "shim/base/memory/pages.h"

#include <stdatomic.h>
#include <stdbool.h>

// Ids fit in this many bits, and 0 is never one.
enum { SLOTS_ID_BITS = 20 };

// The first chunk has 256 slots, and each later one doubles the table.
enum { SLOTS_FIRST_BITS = 8, SLOTS_CHUNKS = SLOTS_ID_BITS - SLOTS_FIRST_BITS + 1 };

// Every record starts with one.
struct slot {
    _Atomic uint32_t state; // 0 while it is free or being filled in; then 1 plus its holders
};

// Zero, with a size and a limit, is an empty table that a forked child inherits.
struct slots {
    uint32_t size;  // of a record: a power of two, from 64 bytes
    uint32_t limit; // ids are below this: a power of two, from 256
    enum pages_heritage heritage;
    _Atomic(char *) chunks[SLOTS_CHUNKS];
    _Atomic uint32_t count;       // of slots taken
    _Atomic uint32_t search_from; // no word of the bitmap below this has a free bit
    _Atomic uint32_t words_used;  // no word from this on has a slot that is taken
};

SIGNAL_SAFE static inline unsigned slots_chunk_of(uint32_t id) {
    return 32 - SLOTS_FIRST_BITS - (unsigned)__builtin_clz(id | ((1U << SLOTS_FIRST_BITS) - 1));
}

SIGNAL_SAFE static inline uint32_t slots_first_in(unsigned chunk) {
    return chunk ? 1U << (SLOTS_FIRST_BITS - 1 + chunk) : 0;
}

// The record of an id that has been given out at some time.
SIGNAL_SAFE static inline void *slots_get(const struct slots *slots, uint32_t id) {
    unsigned chunk = slots_chunk_of(id);
    return atomic_load_explicit(&slots->chunks[chunk], memory_order_relaxed) +
           (size_t)(id - slots_first_in(chunk)) * slots->size;
}

// The lowest free slot, zeroed; or 0. Fill it in, and then call slots_publish.
SIGNAL_SAFE uint32_t slots_take(struct slots *slots);

// Lets others find the slot. The caller is its first holder.
SIGNAL_SAFE static inline void slots_publish(struct slot *slot) {
    atomic_store_explicit(&slot->state, 2, memory_order_release);
}

// False if the slot is not in use.
SIGNAL_SAFE static inline bool slots_try_hold(struct slot *slot) {
    uint32_t state = atomic_load_explicit(&slot->state, memory_order_relaxed);
    while (state && !atomic_compare_exchange_weak(&slot->state, &state, state + 1))
        ;
    return state != 0;
}

// For a slot that can't be freed meanwhile: someone holds it, or this is the server thread.
SIGNAL_SAFE static inline void slots_hold(struct slot *slot) {
    slot->state++;
}

SIGNAL_SAFE static inline void slots_release(struct slot *slot) {
    slot->state--;
}

// True if the slot is in use and nobody holds it.
SIGNAL_SAFE static inline bool slots_is_idle(const struct slot *slot) {
    return slot->state == 1;
}

// The first slot in use after `id`, or 0. Start from 0.
SIGNAL_SAFE uint32_t slots_next(const struct slots *slots, uint32_t id);

// If the slot is idle, makes it one that nobody can hold, and returns true. Then call slots_free,
// or slots_revive.
SERVER_ONLY static inline bool slots_retire(struct slot *slot) {
    uint32_t idle = 1;
    return slot->state == idle && atomic_compare_exchange_strong(&slot->state, &idle, 0);
}

SERVER_ONLY static inline void slots_revive(struct slot *slot) {
    slot->state = 1;
}

// For a slot that was retired, or taken and never published.
SIGNAL_SAFE void slots_free(struct slots *slots, uint32_t id);

// Gives the kernel back the pages that hold only free slots.
SERVER_ONLY void slots_trim(struct slots *slots);

// Unmaps the table. No other thread may be using it.
SERVER_ONLY void slots_destroy(struct slots *slots);
