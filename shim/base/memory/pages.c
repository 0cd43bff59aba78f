#include "shim/base/memory/pages.h"

#include "shim/base/arch.h"
#include "shim/base/memory/budget.h"
#include "shim/support/hash.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

// The ranges are listed so that ours can be told from the host's. Each is one
// word: its first 4 KiB block, its length in blocks, and its heritage in the lowest bit. The list
// is several hash tables, each four times the last, so a small process touches only the first.
enum { BLOCK_BITS = 12, LENGTH_BITS = 26, FIRST_TABLE = 512, TABLES = 4, WINDOW = 8 };
enum { LISTED = FIRST_TABLE * ((1 << 2 * TABLES) - 1) / 3 };

static SPARSE _Atomic uint64_t ranges[LISTED];
static _Atomic size_t ranges_used;
static _Atomic size_t unlisted;
static _Atomic bool avoids_locking;
static _Atomic long successes_left = -1;

static uintptr_t range_start(uint64_t range) {
    return range >> (LENGTH_BITS + 1) << BLOCK_BITS;
}

static size_t range_size(uint64_t range) {
    return (range >> 1 & ((1U << LENGTH_BITS) - 1)) << BLOCK_BITS;
}

// Puts `replacement` in the first of `pages`' places that starts at `start`; returns what was
// there, or UINT64_MAX if there is no such place.
static uint64_t replace(const void *pages, uintptr_t start, uint64_t replacement) {
    uint64_t hash = hash_word(0, (uintptr_t)pages);
    for (size_t first = 0, size = FIRST_TABLE; first < LISTED; first += size, size *= 4) {
        size_t used = ranges_used;
        while (used < first + size &&
               !atomic_compare_exchange_weak(&ranges_used, &used, first + size))
            ;
        for (size_t step = 0; step < WINDOW; step++) {
            _Atomic uint64_t *place = &ranges[first + (hash + step) % size];
            uint64_t range = *place;
            if (range_start(range) == start &&
                atomic_compare_exchange_strong(place, &range, replacement))
                return range;
        }
    }
    return UINT64_MAX;
}

static void list(const void *pages, size_t size, enum pages_heritage heritage) {
    uint64_t blocks = (size + (1U << BLOCK_BITS) - 1) >> BLOCK_BITS;
    uint64_t range = ((uintptr_t)pages >> BLOCK_BITS << LENGTH_BITS | blocks) << 1 | heritage;
    if (replace(pages, 0, range) == UINT64_MAX)
        unlisted++;
}

static enum pages_heritage unlist(const void *pages) {
    uint64_t range = replace(pages, (uintptr_t)pages, 0);
    if (range == UINT64_MAX)
        unlisted--;
    return range & 1;
}

static bool must_fail(void) {
    long left = successes_left;
    if (unlikely(left > 0))
        successes_left--;
    return left == 0;
}

static size_t whole_blocks(size_t size) {
    return (size + (1U << BLOCK_BITS) - 1) >> BLOCK_BITS << BLOCK_BITS;
}

// After mlockall the kernel fills each new mapping, and counts it as locked. Neither happens to
// what an unlocked mapping gains by growing.
static long map_unlocked(size_t size) {
    size_t first = avoids_locking ? pages_size() : size;
    long pages = KERNEL(mmap, NULL, first, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages < 0 || !avoids_locking)
        return pages;
    KERNEL(munlock, pages, first);
    long grown = KERNEL(mremap, pages, first, size, MREMAP_MAYMOVE);
    if (grown < 0)
        KERNEL(munmap, pages, first);
    return grown;
}

void pages_avoid_locking(void) {
    avoids_locking = true;
}

void *pages_map(size_t size, enum pages_heritage heritage) {
    if (must_fail() || !budget_take(whole_blocks(size)))
        return NULL;
    long pages = map_unlocked(size);
    if (pages < 0) {
        budget_give_back(whole_blocks(size));
        return NULL;
    }
    // In user-mode Linux a child would still reach such pages, in its parent. It unmaps them
    // instead.
    if (heritage == PAGES_NOT_INHERITED && arch_kernel_is_recent)
        KERNEL(madvise, pages, size, MADV_DONTFORK);
    // Most of what we map is touched sparsely, and neighbours merge: a huge page would be waste.
    KERNEL(madvise, pages, size, MADV_NOHUGEPAGE);
    list((void *)pages, size, heritage);
    return (void *)pages;
}

void *pages_map_once(_Atomic(void *) *pages, size_t size, enum pages_heritage heritage) {
    void *made = *pages ? NULL : pages_map(size, heritage), *none = NULL;
    if (made && !atomic_compare_exchange_strong(pages, &none, made))
        pages_unmap(made, size);
    return *pages;
}

void *pages_map_stack(size_t size, enum pages_heritage heritage) {
    void *pages = pages_map(size, heritage);
    if (pages)
        KERNEL(mprotect, pages, pages_size(), PROT_NONE);
    return pages;
}

void *pages_grow(void *pages, size_t old_size, size_t new_size) {
    size_t growth = whole_blocks(new_size) - whole_blocks(old_size);
    if (must_fail() || !budget_take(growth))
        return NULL;
    enum pages_heritage heritage = unlist(pages);
    long moved = KERNEL(mremap, pages, old_size, new_size, MREMAP_MAYMOVE);
    if (moved < 0) {
        list(pages, old_size, heritage);
        budget_give_back(growth);
        return NULL;
    }
    list((void *)moved, new_size, heritage);
    return (void *)moved;
}

void pages_unmap(void *pages, size_t size) {
    unlist(pages);
    KERNEL(munmap, pages, size);
    budget_give_back(whole_blocks(size));
}

void pages_discard(void *start, size_t size) {
    size_t page = pages_size();
    char *first = (char *)start + -(uintptr_t)start % page;
    char *end = (char *)start + size - ((uintptr_t)start + size) % page;
    // The kernel refuses to discard pages that the host has locked.
    if (first < end && KERNEL(madvise, first, end - first, MADV_DONTNEED) < 0)
        memset(first, 0, (size_t)(end - first));
}

size_t pages_size(void) {
    return getauxval(AT_PAGESZ);
}

size_t pages_each(pages_visitor *visit, void *context) {
    for (size_t i = 0; i < ranges_used; i++) {
        uint64_t range = ranges[i];
        if (range)
            visit(range_start(range), range_size(range), context);
    }
    return unlisted;
}

void pages_after_fork(void) {
    for (size_t i = 0; i < ranges_used; i++) {
        uint64_t range = ranges[i];
        if (!range || (range & 1) == PAGES_INHERITED)
            continue;
        ranges[i] = 0;
        budget_give_back(range_size(range));
        if (!arch_kernel_is_recent)
            KERNEL(munmap, range_start(range), range_size(range));
    }
}

void pages_fail_after(long successes) {
    successes_left = successes;
}
