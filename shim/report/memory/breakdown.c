#include "shim/report/memory/breakdown.h"

#include "shim/base/io/task.h"
#include "shim/process/threads/threads.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/profiles/memory/own_heaps.h"
#include "shim/report/memory/smaps.h"
#include "shim/support/extremes.h"
#include "shim/support/poisson.h"
#include "shim/support/sort.h"

// glibc gives threads heaps of this size and alignment, and opens each from its start as it fills.
#define THREAD_HEAP (64 * MIB)
// A smaller allocation shares its pages with others, and is taken to be resident.
#define LARGE_ALLOCATION (16 * KIB)
// What libc keeps in a thread's stack above its handle, at the least.
#define THREAD_CONTROL_BLOCK KIB

// A claim says that a range of addresses has some use, and is kept as two edges: `change` is 1 at
// its start and -1 at its end. After merge_claims, `use` is that of the addresses up to the next
// edge.
struct edge {
    uintptr_t address;
    enum breakdown_use use;
    int change;
};

struct allocation {
    uintptr_t start, end;
    double weight;
};

struct tally {
    struct arena *arena;
    struct allocator *allocator;
    struct breakdown *breakdown;
    struct smaps smaps;
    struct descriptor pages;
    struct edge *edges;
    size_t edge_count, edge_capacity;
    struct allocation *large;
    size_t large_count, large_capacity;
    double live[BREAKDOWN_USES]; // the resident live heap, by where it lies
    double variance;
};

static void claim(struct tally *tally, uintptr_t start, uintptr_t end, enum breakdown_use use) {
    size_t page = pages_size();
    if (start < end && allocator_reserve(tally->allocator, &tally->edges, &tally->edge_capacity,
                                         tally->edge_count + 2, sizeof *tally->edges)) {
        tally->edges[tally->edge_count++] = (struct edge){start & -page, use, 1};
        tally->edges[tally->edge_count++] = (struct edge){(end + page - 1) & -page, use, -1};
    }
}

static void claim_ours(uintptr_t start, size_t size, void *tally) {
    claim(tally, start, start + size, BREAKDOWN_SHIM);
}

static void claim_range(const struct range *range, void *tally) {
    static const enum breakdown_use uses[] = {[MAPPINGS_OF_HOST] = BREAKDOWN_MAPPINGS,
                                              [MAPPINGS_OF_ALLOCATOR] = BREAKDOWN_ALLOCATOR,
                                              [MAPPINGS_OF_SHIM] = BREAKDOWN_SHIM};
    claim(tally, range->start, range->end, uses[mappings_range_owner(range)]);
    if (runtime_objects.exist && own_heaps_has(range->caller))
        claim(tally, range->start, range->end, BREAKDOWN_V8);
}

static void claim_stacks(struct tally *tally) {
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        if (!threads_pin(thread))
            continue;
        struct thread_stack stack = thread->routine ? thread->stack : (struct thread_stack){0};
        threads_unpin(thread);
        if (stack.high)
            claim(tally, stack.low, stack.high + THREAD_CONTROL_BLOCK, BREAKDOWN_STACKS);
    }
}

// glibc's thread heaps are recognised by size and alignment. The kernel merges a full one with the
// next, and the one being filled is followed by its inaccessible remainder.
static void claim_thread_heaps(struct tally *tally, const struct smaps_region *region,
                               const struct smaps_region *next) {
    uintptr_t last = (region->end - 1) & -THREAD_HEAP;
    bool is_filling = next && next->start == region->end && next->kind == SMAPS_ANONYMOUS &&
                      !next->is_accessible && next->end >= last + THREAD_HEAP;
    bool is_full = region->end == last + THREAD_HEAP;
    if (region->start % THREAD_HEAP == 0 && (is_filling || is_full))
        claim(tally, region->start, region->end, BREAKDOWN_ALLOCATOR);
    else if (is_filling && region->is_unreserved && last > region->start)
        claim(tally, last, region->end, BREAKDOWN_ALLOCATOR);
}

static void claim_regions(struct tally *tally) {
    const struct smaps_region *first = tally->smaps.regions, *end = first + tally->smaps.count;
    for (const struct smaps_region *region = first; region < end; region++, task_pace()) {
        if (region->kind == SMAPS_BREAK)
            claim(tally, region->start, region->end, BREAKDOWN_ALLOCATOR);
        if (region->kind == SMAPS_MAIN_STACK)
            claim(tally, region->start, region->end, BREAKDOWN_STACKS);
        if (region->resident == 0 || region->kind != SMAPS_ANONYMOUS)
            continue;
        if (!mappings_allocator())
            claim_thread_heaps(tally, region, region + 1 < end ? region + 1 : NULL);
        // A module's zeroed data follows its file.
        const struct module *module =
            region > first && region[-1].kind == SMAPS_FILE && region[-1].end == region->start
                ? modules_look_up(tally->arena, region->start - 1)
                : NULL;
        if (module)
            claim(tally, region->start, module->end, BREAKDOWN_STATIC_DATA);
    }
}

static int lower_first(const void *left, const void *right, void *unused) {
    (void)unused;
    return SORT_ORDER(((const struct edge *)left)->address, ((const struct edge *)right)->address);
}

// Leaves only the edges at which the use changes.
static void merge_claims(struct tally *tally) {
    struct edge *edges = tally->edges;
    sort(tally->allocator, edges, tally->edge_count, sizeof *edges, lower_first, NULL);
    int claims[BREAKDOWN_USES] = {0};
    size_t kept = 0;
    for (size_t i = 0; i < tally->edge_count; i++) {
        claims[edges[i].use] += edges[i].change;
        if (i + 1 < tally->edge_count && edges[i + 1].address == edges[i].address)
            continue;
        enum breakdown_use use = 0;
        while (use < BREAKDOWN_UNEXPLAINED && claims[use] == 0)
            use++;
        if (kept == 0 || edges[kept - 1].use != use)
            edges[kept++] = (struct edge){.address = edges[i].address, .use = use};
    }
    tally->edge_count = kept;
}

struct piece {
    uintptr_t start, end;
    enum breakdown_use use;
};

static uint64_t address_at(const void *edges, size_t index) {
    return ((const struct edge *)edges)[index].address;
}

// From `start`, as far toward `limit` as the use stays the same.
static struct piece piece_at(const struct tally *tally, uintptr_t start, uintptr_t limit) {
    size_t next = sort_first_from(tally->edges, tally->edge_count, start + 1, address_at);
    if (next < tally->edge_count && tally->edges[next].address < limit)
        limit = tally->edges[next].address;
    return (struct piece){start, limit, next ? tally->edges[next - 1].use : BREAKDOWN_UNEXPLAINED};
}

// If the range's pages can't be looked at, the fraction `density` is taken to be resident.
static int64_t resident_in(struct tally *tally, uintptr_t start, uintptr_t end, double density) {
    int64_t resident = smaps_resident(&tally->pages, start, end);
    tally->breakdown->is_rough |= resident < 0;
    return resident < 0 ? (int64_t)(density * (double)(end - start)) : resident;
}

static int64_t scale(int64_t bytes, int64_t part, int64_t whole) {
    return whole ? (int64_t)((double)bytes * (double)part / (double)whole) : 0;
}

// The kernel says how much is shared only of a whole region.
static void charge(struct tally *tally, const struct smaps_region *region, enum breakdown_use use,
                   int64_t resident) {
    tally->breakdown->uses[use] += resident;
    tally->breakdown->proportional[use] += scale(resident, region->proportional, region->resident);
}

// One region may have several uses, since the kernel merges adjacent mappings. We count the
// resident pages of all pieces but the largest, which may be terabytes, and give that the rest.
static void divide_anonymous(struct tally *tally, const struct smaps_region *region) {
    struct piece largest = piece_at(tally, region->start, region->end);
    int64_t left = region->resident;
    double density = (double)left / (double)(region->end - region->start);
    for (uintptr_t next = largest.end; next < region->end && left > 0;) {
        struct piece piece = piece_at(tally, next, region->end);
        next = piece.end;
        if (piece.end - piece.start > largest.end - largest.start) {
            struct piece larger = piece;
            piece = largest;
            largest = larger;
        }
        int64_t resident = smaller(resident_in(tally, piece.start, piece.end, density), left);
        charge(tally, region, piece.use, resident);
        left -= resident;
    }
    charge(tally, region, largest.use, left);
}

static void divide(struct tally *tally, const struct smaps_region *region) {
    enum breakdown_use claimed = piece_at(tally, region->start, region->end).use;
    tally->breakdown->total += region->resident;
    if (region->kind == SMAPS_SHARED) {
        charge(tally, region, BREAKDOWN_SHARED, region->resident);
    } else if (region->kind != SMAPS_FILE) {
        divide_anonymous(tally, region);
    } else if (claimed == BREAKDOWN_SHIM) {
        charge(tally, region, claimed, region->resident);
    } else {
        charge(tally, region, BREAKDOWN_FILES, region->resident - region->anonymous);
        charge(tally, region, BREAKDOWN_STATIC_DATA, region->anonymous);
    }
}

static void count_live(struct tally *tally, uintptr_t address, double bytes, double weight) {
    tally->live[piece_at(tally, address, address).use] += weight * bytes;
    tally->variance += weight * (weight - 1) * bytes * bytes;
}

// Large allocations are only listed here, and counted later, since looking at their pages yields.
static void visit_live(uintptr_t address, const struct live_record *record, void *context) {
    struct tally *tally = context;
    if (!record->row || heap_age_of(record->row->label))
        return;
    if (record->size < LARGE_ALLOCATION)
        count_live(tally, address, (double)record->size, record->weight);
    else if (allocator_reserve(tally->allocator, &tally->large, &tally->large_capacity,
                               tally->large_count + 1, sizeof *tally->large))
        tally->large[tally->large_count++] =
            (struct allocation){address, address + record->size, record->weight};
}

// libc maps a large block by itself, unseen, so only the samples say that such memory is heap.
static void count_live_heap(struct tally *tally) {
    struct breakdown *breakdown = tally->breakdown;
    live_each(visit_live, tally);
    for (size_t i = 0; i < tally->large_count; i++) {
        const struct allocation *large = &tally->large[i];
        double resident = (double)resident_in(tally, large->start, large->end, 1);
        count_live(tally, large->start, resident, large->weight);
        breakdown->untouched +=
            (int64_t)(large->weight * ((double)(large->end - large->start) - resident));
    }
    static const enum breakdown_use heap_uses[] = {BREAKDOWN_ALLOCATOR, BREAKDOWN_UNEXPLAINED};
    for (size_t i = 0; i < COUNT_OF(heap_uses); i++) {
        int64_t live = smaller((int64_t)tally->live[heap_uses[i]], breakdown->uses[heap_uses[i]]);
        int64_t part =
            scale(live, breakdown->proportional[heap_uses[i]], breakdown->uses[heap_uses[i]]);
        breakdown->proportional[heap_uses[i]] -= part;
        breakdown->proportional[BREAKDOWN_LIVE_HEAP] += part;
        breakdown->uses[heap_uses[i]] -= live;
        breakdown->uses[BREAKDOWN_LIVE_HEAP] += live;
    }
    breakdown->live_margin = (int64_t)(2 * poisson_square_root(tally->variance));
}

bool breakdown_take(struct arena *arena, struct breakdown *breakdown) {
    *breakdown = (struct breakdown){0};
    struct tally tally = {.arena = arena, .allocator = &arena->allocator, .breakdown = breakdown};
    // Other tasks map and unmap while smaps is read, so our own pages are claimed before and after.
    pages_each(claim_ours, &tally);
    if (!smaps_read(arena, &tally.smaps))
        return false;
    pages_each(claim_ours, &tally);
    const struct module *us = modules_look_up(arena, (uintptr_t)breakdown_take);
    if (us)
        claim(&tally, us->header, us->end, BREAKDOWN_SHIM);
    breakdown->lacks_mappings = !mappings_each(claim_range, &tally);
    claim_stacks(&tally);
    claim_regions(&tally);
    merge_claims(&tally);
    smaps_open_pages(&tally.pages);
    for (size_t i = 0; i < tally.smaps.count; i++, task_pace())
        divide(&tally, &tally.smaps.regions[i]);
    count_live_heap(&tally);
    descriptor_close(&tally.pages);
    return !arena->allocator.failed;
}
