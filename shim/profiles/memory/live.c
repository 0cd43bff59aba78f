#include "shim/profiles/memory/live.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/base/memory/level_hash.h"
#include "shim/process/high_water.h"
#include "shim/support/hash.h"

// The table's first level holds 512 records, and all its levels 11 million.
enum { BUCKET_ENTRIES = 8 };

// Each filter is eight times the last. One is outgrown when it has a record for every 32 counters.
// The first is small enough to stay in the processor's cache, and is outgrown at about 100 MiB of
// heap, if no sample is thinned.
enum {
    FILTER_BITS = 3,
    FILTERS = 5,
    FIRST_FILTER = 1 << 13,
    FIRST_RECORDS = 192,
    COUNTERS_PER_RECORD = 32
};
enum { FILTER_MASK = (1 << FILTER_BITS) - 1 };

// At a finer rate than this, so many frees are of samples that a larger filter would save little.
#define FINEST_FILTERED_RATE (16 * KIB)

// A key is an address, shifted left over the number of the newest filter that counts the record.
// All older filters count it too, since a thread may still be reading one.
struct bucket {
    _Atomic uintptr_t keys[BUCKET_ENTRIES];
    struct live_record records[BUCKET_ENTRIES];
};

static SPARSE union {
    struct live_filter filter;
    char bytes[sizeof(struct live_filter) + FIRST_FILTER];
} first;

struct live_filter *live_filter = &first.filter;
static struct live_filter *filters[FILTERS] = {&first.filter};
static _Atomic unsigned newest;
static _Atomic uint32_t record_count;
static struct high_water mark;
static _Atomic uintptr_t first_flagged, last_flagged;

static struct level_hash table;

static size_t filter_size(unsigned filter) {
    return (size_t)FIRST_FILTER << 3 * filter;
}

// The first filter gets its mask on first use. All zeros until then, it adds nothing to our file.
static _Atomic uint8_t *counter_of(unsigned filter, uintptr_t address) {
    uintptr_t mask = filter_size(filter) - 1;
    if (__atomic_load_n(&filters[filter]->mask, __ATOMIC_RELAXED) != mask)
        __atomic_store_n(&filters[filter]->mask, mask, __ATOMIC_SEQ_CST);
    return &filters[filter]->counters[live_filter_index(address, mask)];
}

static void count(unsigned filter, uintptr_t address, int change) {
    _Atomic uint8_t *counter = counter_of(filter, address);
    uint8_t old = *counter;
    while (old != UINT8_MAX && !atomic_compare_exchange_weak(counter, &old, old + change))
        ;
}

// Counts a record in the filters that don't have it yet. Its thread and the server may race here.
static void promote(_Atomic uintptr_t *entry) {
    for (uintptr_t key; (key = *entry) && (key & FILTER_MASK) < newest;) {
        unsigned filter = (key & FILTER_MASK) + 1;
        uintptr_t address = key >> FILTER_BITS;
        count(filter, address, 1);
        if (!atomic_compare_exchange_strong(entry, &key, key + 1))
            count(filter, address, -1);
    }
}

void live_flag(const void *address) {
    uintptr_t none = 0;
    atomic_compare_exchange_strong(&first_flagged, &none, (uintptr_t)address);
    for (uintptr_t last = last_flagged;
         last < (uintptr_t)address &&
         !atomic_compare_exchange_weak(&last_flagged, &last, (uintptr_t)address);)
        ;
    for (unsigned filter = 0; filter <= newest; filter++)
        *counter_of(filter, (uintptr_t)address) = UINT8_MAX;
}

static uint32_t capacity_of(unsigned filter) {
    return filter ? (uint32_t)(filter_size(filter) / COUNTERS_PER_RECORD) : FIRST_RECORDS;
}

static void add_filters(void) {
    while (newest + 1 < FILTERS && record_count >= capacity_of(newest) &&
           (newest == 0 || settings.heap_rate >= (int64_t)FINEST_FILTERED_RATE)) {
        unsigned filter = newest + 1;
        filters[filter] =
            pages_map(sizeof(struct live_filter) + filter_size(filter), PAGES_INHERITED);
        if (!filters[filter])
            return;
        filters[filter]->mask = filter_size(filter) - 1;
        newest = filter;
    }
}

// The walk may miss a record that is added meanwhile, but then live_add promotes it.
void live_grow_filter(void) {
    add_filters();
    high_water_reset(&mark, record_count);
    if (live_filter == filters[newest])
        return;
    struct bucket *bucket;
    for (size_t number = 0; (bucket = level_hash_nth(&table, sizeof *bucket, number)); number++)
        for (size_t i = 0; i < BUCKET_ENTRIES; i++)
            promote(&bucket->keys[i]);
    for (uintptr_t address = first_flagged; address && address <= last_flagged;
         address += _Alignof(max_align_t))
        *counter_of(newest, address) = UINT8_MAX;
    __atomic_store_n(&live_filter, filters[newest], __ATOMIC_RELEASE);
}

bool live_add(const void *address, const struct live_record *record) {
    uint64_t hash = hash_word(0, (uintptr_t)address);
    struct bucket *bucket;
    for (size_t level = 0;
         (bucket = level_hash_make_bucket(&table, sizeof *bucket, level, hash, PAGES_INHERITED));
         level++) {
        for (size_t i = 0; i < BUCKET_ENTRIES; i++) {
            uintptr_t empty = 0;
            if (bucket->keys[i] == 0 &&
                atomic_compare_exchange_strong(&bucket->keys[i], &empty,
                                               (uintptr_t)address << FILTER_BITS)) {
                bucket->records[i] = *record;
                count(0, (uintptr_t)address, 1);
                promote(&bucket->keys[i]);
                high_water_check(&mark, ++record_count, capacity_of(newest > 0));
                return true;
            }
        }
    }
    return false;
}

bool live_remove(const void *address, struct live_record *record) {
    uint64_t hash = hash_word(0, (uintptr_t)address);
    struct bucket *bucket;
    for (size_t level = 0;
         address && (bucket = level_hash_bucket(&table, sizeof *bucket, level, hash)); level++) {
        for (size_t i = 0; i < BUCKET_ENTRIES; i++) {
            if ((bucket->keys[i] ^ (uintptr_t)address << FILTER_BITS) <= FILTER_MASK) {
                *record = bucket->records[i];
                unsigned last = atomic_exchange(&bucket->keys[i], 0) & FILTER_MASK;
                for (unsigned filter = 0; filter <= last; filter++)
                    count(filter, (uintptr_t)address, -1);
                record_count--;
                return true;
            }
        }
    }
    return false;
}

void live_each(void (*visit)(uintptr_t address, const struct live_record *record, void *context),
               void *context) {
    const struct bucket *bucket;
    for (size_t number = 0; (bucket = level_hash_nth(&table, sizeof *bucket, number)); number++) {
        for (size_t i = 0; i < BUCKET_ENTRIES; i++) {
            uintptr_t address = bucket->keys[i] >> FILTER_BITS;
            struct live_record record = bucket->records[i];
            if (address)
                visit(address, &record, context);
        }
        if (number % LEVEL_HASH_FIRST_BUCKETS == 0)
            task_pace();
    }
}
