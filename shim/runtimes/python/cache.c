#include "shim/runtimes/python/cache.h"

enum { ENTRIES = 1 << 12, DEATH_COUNTERS = 1 << 10 };

// `check` is the key XOR the value, so an entry that is half written matches no key.
static SPARSE struct entry { _Atomic uint64_t check, value; } entries[ENTRIES];

// By a hash of the object's address.
static SPARSE _Atomic uint32_t deaths[DEATH_COUNTERS];

typedef void deallocator(void *object);
static _Atomic(deallocator *) real_deallocate;

static void deallocate(void *code) {
    deaths[hash_word(0, (uintptr_t)code) % DEATH_COUNTERS]++;
    real_deallocate(code);
}

// tp_dealloc, which follows tp_basicsize and tp_itemsize.
static _Atomic(deallocator *) *deallocator_of_code(void) {
    return (void *)(python.code_type + python.layout->type_basic_size + 2 * sizeof(size_t));
}

// A function from outside the interpreter is ours already, or another tool's that may call ours.
void python_cache_start(void) {
    deallocator *real = *deallocator_of_code();
    if (!runtime_range_has(python.code, (uintptr_t)real))
        return;
    real_deallocate = real;
    atomic_compare_exchange_strong(deallocator_of_code(), &real, deallocate);
}

// The file is part of it because an import may change that in a live object.
uint64_t python_cache_identify(struct peek *peek, uintptr_t code) {
    if (unlikely(peek_word(peek, (uintptr_t)deallocator_of_code()) != (uintptr_t)deallocate))
        return 0;
    uint64_t hash = hash_word(0, code);
    hash = hash_word(hash, python.module_serial << 32 | deaths[hash % DEATH_COUNTERS]);
    return hash_word(hash, peek_word(peek, code + python.layout->code_file));
}

bool python_cache_find(uint64_t key, uint64_t *value) {
    const struct entry *entry = &entries[key % ENTRIES];
    *value = atomic_load_explicit(&entry->value, memory_order_relaxed);
    return key && (atomic_load_explicit(&entry->check, memory_order_relaxed) ^ *value) == key;
}

void python_cache_keep(uint64_t key, uint64_t value) {
    struct entry *entry = &entries[key % ENTRIES];
    atomic_store_explicit(&entry->value, value, memory_order_relaxed);
    atomic_store_explicit(&entry->check, key ^ value, memory_order_relaxed);
}
