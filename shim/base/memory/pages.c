#include "shim/base/memory/pages.h"

#include "shim/base/arch.h"
#include "shim/base/memory/level_hash.h"
#include "shim/base/memory/quota.h"
#include "shim/support/hash.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

// Our ranges are listed, so that they can be told from the host's. Each is one word: its first
// 4 KiB block, its length in blocks, and its heritage in the lowest bit. 0 is a free entry.
enum { BLOCK_BITS = 12, LENGTH_BITS = 26, BUCKET_ENTRIES = 8 };

// The list can't map its own levels, so they lie one after another in static memory.
enum { LEVELS = 4 };
static SPARSE _Atomic uint64_t
    storage[(1 + 4 + 16 + 64) * LEVEL_HASH_FIRST_BUCKETS * BUCKET_ENTRIES];
static struct level_hash ranges;
static _Atomic size_t unlisted;
static _Atomic bool avoids_locking;
static _Atomic long successes_left = -1;

static uintptr_t range_start(uint64_t range) {
    return range >> (LENGTH_BITS + 1) << BLOCK_BITS;
}

static size_t range_size(uint64_t range) {
    return (range >> 1 & ((1U << LENGTH_BITS) - 1)) << BLOCK_BITS;
}

// Finds an entry for `pages` whose range starts at `start`, or a free one if that is 0. Puts
// `replacement` there and returns what it held, or UINT64_MAX if there is no such entry.
static uint64_t replace(const void *pages, uintptr_t start, uint64_t replacement) {
    uint64_t hash = hash_word(0, (uintptr_t)pages);
    for (size_t level = 0, first = 0; level < LEVELS; first += level_hash_bucket_count(level++)) {
        if (!ranges.levels[level])
            ranges.levels[level] = (void *)&storage[first * BUCKET_ENTRIES];
        _Atomic uint64_t *entries =
            level_hash_bucket(&ranges, BUCKET_ENTRIES * sizeof *storage, level, hash);
        for (size_t i = 0; i < BUCKET_ENTRIES; i++) {
            uint64_t range = entries[i];
            if (range_start(range) == start &&
                atomic_compare_exchange_strong(&entries[i], &range, replacement))
                return range;
        }
    }
    return UINT64_MAX;
}

static size_t entries_used(void) {
    size_t count = 0;
    for (size_t level = 0; ranges.levels[level]; level++)
        count += level_hash_bucket_count(level) * BUCKET_ENTRIES;
    return count;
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

// After mlockall the kernel fills each new mapping, and counts it as locked. It does neither when
// an unlocked mapping grows, so we map one page, unlock it, and grow that.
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
    if (must_fail() || !quota_take(whole_blocks(size)))
        return NULL;
    long pages = map_unlocked(size);
    if (pages < 0) {
        quota_give_back(whole_blocks(size));
        return NULL;
    }
    // In user-mode Linux, a child that touches MADV_DONTFORK pages gets at its parent's. So there
    // the child inherits them, and pages_after_fork unmaps them.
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
    if (must_fail() || !quota_take(growth))
        return NULL;
    enum pages_heritage heritage = unlist(pages);
    long moved = KERNEL(mremap, pages, old_size, new_size, MREMAP_MAYMOVE);
    if (moved < 0) {
        list(pages, old_size, heritage);
        quota_give_back(growth);
        return NULL;
    }
    list((void *)moved, new_size, heritage);
    return (void *)moved;
}

void pages_unmap(void *pages, size_t size) {
    unlist(pages);
    KERNEL(munmap, pages, size);
    quota_give_back(whole_blocks(size));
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
    for (size_t i = 0, used = entries_used(); i < used; i++) {
        uint64_t range = storage[i];
        if (range)
            visit(range_start(range), range_size(range), context);
    }
    return unlisted;
}

void pages_after_fork(void) {
    for (size_t i = 0, used = entries_used(); i < used; i++) {
        uint64_t range = storage[i];
        if (!range || (range & 1) == PAGES_INHERITED)
            continue;
        storage[i] = 0;
        quota_give_back(range_size(range));
        if (!arch_kernel_is_recent)
            KERNEL(munmap, range_start(range), range_size(range));
    }
}

void pages_fail_after(long successes) {
    successes_left = successes;
}
