#include "shim/group/shares.h"

#include "shim/process/self.h"
#include "shim/support/table.h"

// Forked siblings have mostly the same names, which the merged profile has once. We assume that
// at most this many share a name, since the leader still receives every copy.
enum { MAX_SHARERS = 5 };

// A process's names take about as many bytes as this many rows, however few rows it has.
enum { ROWS_FOR_NAMES = 300 };

// An exiting process may use this part of the whole.
enum { UNASKED_PART = 4 };

static uint64_t smaller(uint64_t left, uint64_t right) {
    return left < right ? left : right;
}

static int64_t bytes_of(const struct shares_claim *claim, uint64_t ancestor) {
    for (size_t i = 0; i < INHERITED_MAX_ANCESTORS; i++)
        if (claim->demand.rows.ancestors[i].ancestor == ancestor)
            return claim->demand.rows.ancestors[i].bytes;
    return 0;
}

// Maps each process's identity to 1 plus the index of the claim that is to show its rows.
static void choose_owners(struct table *owners, struct shares_claim *const *claims, size_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t *owner = table_put(owners, claims[i]->identity);
        if (owner)
            *owner = i + 1;
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct inherited_rows *rows = claims[i]->demand.rows.ancestors;
        for (size_t j = 0; j < INHERITED_MAX_ANCESTORS && rows[j].ancestor; j++) {
            uint32_t *owner = table_put(owners, rows[j].ancestor);
            const struct shares_claim *rival = owner && *owner ? claims[*owner - 1] : NULL;
            if (owner && (!rival || (rival->identity != rows[j].ancestor &&
                                     rows[j].bytes > bytes_of(rival, rows[j].ancestor))))
                *owner = i + 1;
        }
    }
}

static void count_rows(const struct table *owners, struct shares_claim *claim, size_t index) {
    const struct inherited_summary *rows = &claim->demand.rows;
    claim->grant = (struct shares_grant){0};
    claim->row_count = smaller(rows->own_count, COUNTERS_END) + 1;
    for (size_t i = 0; i < INHERITED_MAX_ANCESTORS && rows->ancestors[i].ancestor; i++) {
        const uint32_t *owner = table_find(owners, rows->ancestors[i].ancestor);
        if (owner && *owner == index + 1) {
            claim->grant.owned |= 1U << i;
            claim->row_count += smaller(rows->ancestors[i].count, COUNTERS_END);
        }
    }
}

static uint64_t rows_under(struct shares_claim *const *claims, size_t count, uint64_t level) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += smaller(claims[i]->row_count, level);
    return sum;
}

// The most rows that any process may have, if those with fewer are to keep them all.
static uint64_t find_level(struct shares_claim *const *claims, size_t count, uint64_t most) {
    uint64_t low = 1, high = most;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (rows_under(claims, count, middle) <= most)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

void shares_grant_all(struct allocator *allocator, struct shares_claim *const *claims, size_t count,
                      struct fold_limits whole) {
    struct table owners = {.allocator = allocator}, layouts = {.allocator = allocator};
    choose_owners(&owners, claims, count);
    for (size_t i = 0; i < count; i++) {
        count_rows(&owners, claims[i], i);
        uint32_t *sharers = table_put(&layouts, claims[i]->demand.layout);
        if (sharers)
            ++*sharers;
    }
    uint64_t level = find_level(claims, count, whole.rows);
    uint64_t used = rows_under(claims, count, level);
    // A scrape may gain rows while it waits for another, so what is left over is shared out too.
    uint64_t spare = count && used < whole.rows ? (whole.rows - used) / count : 0;
    double bytes_per_weight = (double)whole.bytes / (double)(used + count * ROWS_FOR_NAMES);
    bool is_merged = count != 1 || claims[0]->identity != self.identity;
    for (size_t i = 0; i < count; i++) {
        const uint32_t *sharers = table_find(&layouts, claims[i]->demand.layout);
        uint64_t rows = smaller(claims[i]->row_count, level);
        claims[i]->grant.limits = (struct fold_limits){
            .rows = rows + spare,
            .bytes = (uint64_t)(bytes_per_weight * (double)(rows + ROWS_FOR_NAMES)),
            .sharers = is_merged && sharers ? smaller(*sharers, MAX_SHARERS) : 0,
        };
    }
}

struct shares_grant shares_grant_unasked(struct fold_limits whole) {
    return (struct shares_grant){
        .limits = {whole.rows / UNASKED_PART, whole.bytes / UNASKED_PART, 1}};
}
