// An address may be in one bucket of each of several tables. Looking at a whole bucket needs no
// tombstones, and adding a table when the others' buckets are full needs no rehashing.
#include "shim/profiles/memory/live.h"

#include "shim/base/config/settings.h"
#include "shim/base/io/task.h"
#include "shim/base/memory/pages.h"
#include "shim/process/high_water.h"
#include "shim/support/hash.h"

// Each table is four times the last: 512 records in the first, and 11 million in all.
enum { TABLES = 8, FIRST_BUCKETS = 64, BUCKET_SIZE = 8 };

// Each filter is eight times the last. One is outgrown when it has a record for every 32 counters,
// which the first does at 1 GiB of heap.
enum { LEVEL_BITS = 2, LEVELS = 1 << LEVEL_BITS, FIRST_FILTER = 1 << 16, COUNTERS_PER_RECORD = 32 };

// At a finer rate than this, so many frees are of samples that a larger filter would save little.
#define FINEST_FILTERED_RATE (16 * KIB)

// A key is an address with a level below it: the record is counted in the filters up to that one.
// Older filters are kept up, since a thread may still be looking at one.
struct bucket {
    _Atomic uintptr_t keys[BUCKET_SIZE];
    struct live_record records[BUCKET_SIZE];
};

static SPARSE union {
    struct live_filter filter;
    char room[sizeof(struct live_filter) + FIRST_FILTER];
} first;

struct live_filter *live_filter = &first.filter;
static struct live_filter *filters[LEVELS] = {&first.filter};
static _Atomic unsigned newest_level;
static _Atomic uint32_t record_count;
static struct high_water mark;
static _Atomic uintptr_t first_flagged, last_flagged;

static _Atomic(struct bucket *) tables[TABLES];

static size_t bucket_count(size_t table) {
    return (size_t)FIRST_BUCKETS << 2 * table;
}

static struct bucket *bucket_of(struct bucket *buckets, size_t table, const void *address) {
    return &buckets[hash_word(table, (uintptr_t)address) & (bucket_count(table) - 1)];
}

static size_t filter_size(unsigned level) {
    return (size_t)FIRST_FILTER << 3 * level;
}

// Until its first use the first filter has no mask, so that it takes no room in the library's file.
static _Atomic uint8_t *counter_of(unsigned level, uintptr_t address) {
    uintptr_t mask = filter_size(level) - 1;
    if (__atomic_load_n(&filters[level]->mask, __ATOMIC_RELAXED) != mask)
        __atomic_store_n(&filters[level]->mask, mask, __ATOMIC_SEQ_CST);
    return &filters[level]->counters[live_filter_index(address, mask)];
}

static void count(unsigned level, uintptr_t address, int change) {
    _Atomic uint8_t *counter = counter_of(level, address);
    uint8_t old = *counter;
    while (old != UINT8_MAX && !atomic_compare_exchange_weak(counter, &old, old + change))
        ;
}

// Has the record counted in every filter. Its thread and the server may both be doing this.
static void promote(_Atomic uintptr_t *place) {
    for (uintptr_t key; (key = *place) && key % LEVELS < newest_level;) {
        unsigned level = key % LEVELS + 1;
        uintptr_t address = key >> LEVEL_BITS;
        count(level, address, 1);
        if (!atomic_compare_exchange_strong(place, &key, key + 1))
            count(level, address, -1);
    }
}

void live_flag(const void *address) {
    uintptr_t none = 0;
    atomic_compare_exchange_strong(&first_flagged, &none, (uintptr_t)address);
    for (uintptr_t last = last_flagged;
         last < (uintptr_t)address &&
         !atomic_compare_exchange_weak(&last_flagged, &last, (uintptr_t)address);)
        ;
    for (unsigned level = 0; level <= newest_level; level++)
        *counter_of(level, (uintptr_t)address) = UINT8_MAX;
}

static void add_filters(void) {
    while (newest_level + 1 < LEVELS && settings.heap_rate >= (int64_t)FINEST_FILTERED_RATE &&
           record_count >= filter_size(newest_level) / COUNTERS_PER_RECORD) {
        unsigned level = newest_level + 1;
        filters[level] =
            pages_map(sizeof(struct live_filter) + filter_size(level), PAGES_INHERITED);
        if (!filters[level])
            return;
        filters[level]->mask = filter_size(level) - 1;
        newest_level = level;
    }
}

// A record that is added behind this walk sees the new level, and promotes itself.
void live_grow_filter(void) {
    add_filters();
    high_water_reset(&mark, record_count);
    if (live_filter == filters[newest_level])
        return;
    for (size_t table = 0; table < TABLES && tables[table]; table++)
        for (size_t place = 0; place < bucket_count(table); place++)
            for (size_t i = 0; i < BUCKET_SIZE; i++)
                promote(&tables[table][place].keys[i]);
    for (uintptr_t address = first_flagged; address && address <= last_flagged;
         address += _Alignof(max_align_t))
        *counter_of(newest_level, address) = UINT8_MAX;
    __atomic_store_n(&live_filter, filters[newest_level], __ATOMIC_RELEASE);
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
            if (bucket->keys[i] == 0 &&
                atomic_compare_exchange_strong(&bucket->keys[i], &empty,
                                               (uintptr_t)address << LEVEL_BITS)) {
                bucket->records[i] = *record;
                count(0, (uintptr_t)address, 1);
                promote(&bucket->keys[i]);
                high_water_check(&mark, ++record_count, FIRST_FILTER / COUNTERS_PER_RECORD);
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
            if ((bucket->keys[i] ^ (uintptr_t)address << LEVEL_BITS) < LEVELS) {
                *record = bucket->records[i];
                unsigned top_level = atomic_exchange(&bucket->keys[i], 0) % LEVELS;
                for (unsigned level = 0; level <= top_level; level++)
                    count(level, (uintptr_t)address, -1);
                record_count--;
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
                uintptr_t address = bucket->keys[i] >> LEVEL_BITS;
                struct live_record record = bucket->records[i];
                if (address)
                    visit(address, &record, context);
            }
            if (place % FIRST_BUCKETS == 0)
                task_pace();
        }
    }
}
