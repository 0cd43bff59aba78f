// An address may be in one bucket of each of several tables. Looking at a whole bucket needs no
// tombstones, and adding a table when the others' buckets are full needs no rehashing.
#include "shim/profiles/live.h"

#include "encoder/support/hash.h"
#include "shim/base/pages.h"
#include "shim/base/task.h"

// Each table is four times the last: 512 records in the first, and 11 million in all.
enum { TABLES = 8, FIRST_BUCKETS = 64, BUCKET_SIZE = 8 };

struct bucket {
    _Atomic uintptr_t addresses[BUCKET_SIZE];
    struct live_record records[BUCKET_SIZE];
};

SPARSE _Atomic uint8_t live_filter[UINT16_MAX + 1];
static _Atomic(struct bucket *) tables[TABLES];

static size_t bucket_count(size_t table) {
    return (size_t)FIRST_BUCKETS << 2 * table;
}

static struct bucket *bucket_of(struct bucket *buckets, size_t table, const void *address) {
    return &buckets[hash_word(table, (uintptr_t)address) & (bucket_count(table) - 1)];
}

static void count(const void *address, int change) {
    _Atomic uint8_t *counter = live_counter(address);
    uint8_t old = *counter;
    while (old != UINT8_MAX && !atomic_compare_exchange_weak(counter, &old, old + change))
        ;
}

void live_flag(const void *address) {
    *live_counter(address) = UINT8_MAX;
}

static struct bucket *make_table(size_t table) {
    size_t size = bucket_count(table) * sizeof(struct bucket);
    struct bucket *made = pages_map(size, PAGES_INHERITED), *other = NULL;
    if (!made || atomic_compare_exchange_strong(&tables[table], &other, made))
        return made;
    pages_unmap(made, size);
    return other;
}

bool live_add(const void *address, const struct live_record *record) {
    for (size_t table = 0; table < TABLES; table++) {
        struct bucket *buckets = tables[table];
        if (!buckets && !(buckets = make_table(table)))
            return false;
        struct bucket *bucket = bucket_of(buckets, table, address);
        for (size_t i = 0; i < BUCKET_SIZE; i++) {
            uintptr_t empty = 0;
            if (bucket->addresses[i] == 0 &&
                atomic_compare_exchange_strong(&bucket->addresses[i], &empty, (uintptr_t)address)) {
                bucket->records[i] = *record;
                count(address, 1);
                return true;
            }
        }
    }
    return false;
}

bool live_remove(const void *address, struct live_record *record) {
    struct bucket *buckets;
    for (size_t table = 0; address && table < TABLES && (buckets = tables[table]); table++) {
        struct bucket *bucket = bucket_of(buckets, table, address);
        for (size_t i = 0; i < BUCKET_SIZE; i++) {
            if (bucket->addresses[i] == (uintptr_t)address) {
                *record = bucket->records[i];
                bucket->addresses[i] = 0;
                count(address, -1);
                return true;
            }
        }
    }
    return false;
}

void live_each(void (*visit)(uintptr_t address, const struct live_record *record, void *context),
               void *context) {
    for (size_t table = 0; table < TABLES && tables[table]; table++) {
        for (size_t place = 0; place < bucket_count(table); place++) {
            const struct bucket *bucket = &tables[table][place];
            for (size_t i = 0; i < BUCKET_SIZE; i++) {
                uintptr_t address = bucket->addresses[i];
                struct live_record record = bucket->records[i];
                if (address)
                    visit(address, &record, context);
            }
            if (place % FIRST_BUCKETS == 0)
                task_pace();
        }
    }
}
