// Leaks, a passing spike, and mappings that are cut, moved and replaced.
// build: -fno-optimize-sibling-calls
#include "tests/hosts/known/known.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

enum { BLOCK = 50000, SPIKE_BLOCKS = 4000, LEAKED_BLOCKS = 1000 };
static const int WRITABLE = PROT_READ | PROT_WRITE;

static char *checked(void *start) {
    if (start == MAP_FAILED)
        err(1, "mmap");
    return start;
}

// Not a function: even inlined, that would be the leaf of every stack.
#define map(at, size, protection, flags)                                                           \
    checked(mmap(at, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | (flags), -1, 0))

static void *last;

SITE void leak_blocks(void) {
    for (int i = 0; i < LEAKED_BLOCKS; i++) {
        void **block = malloc(BLOCK); // here: leak
        memset(block, 1, BLOCK);
        *block = last;
        last = block;
    }
}

SITE void spike(void) {
    static void *blocks[SPIKE_BLOCKS];
    for (int i = 0; i < SPIKE_BLOCKS; i++)
        blocks[i] = malloc(BLOCK);
    for (int i = 0; i < SPIKE_BLOCKS; i++)
        free(blocks[i]);
}

// More bytes than the leak or the spike, but never many at once.
SITE void churn(void) {
    for (int i = 0; i < 10 * SPIKE_BLOCKS; i++) {
        void *block = malloc(BLOCK);
        KEEP(block);
        free(block);
    }
}

SITE void leak_arenas(void) {
    for (int i = 0; i < 12; i++)
        memset(map(NULL, 4 * MIB, WRITABLE, 0), 1, 4 * MIB);
}

SITE void large_malloc(void) {
    last = malloc(64 * MIB);
}

SITE void unmapped(void) {
    munmap(map(NULL, 8 * MIB, WRITABLE, 0), 8 * MIB);
}

SITE void trimmed(void) {
    char *start = map(NULL, 10 * MIB, WRITABLE, 0);
    munmap(start, MIB);
    munmap(start + 4 * MIB, 2 * MIB);
    munmap(start + 9 * MIB, MIB);
}

SITE void grown(void) {
    KEEP(mremap(map(NULL, MIB, WRITABLE, 0), MIB, 9 * MIB, MREMAP_MAYMOVE));
}

SITE void shrunk(void) {
    KEEP(mremap(map(NULL, 9 * MIB, WRITABLE, 0), 9 * MIB, 2 * MIB, 0));
}

SITE char *overlaid(void) {
    return map(NULL, 8 * MIB, WRITABLE, 0);
}

SITE void overlay(char *start) {
    map(start + MIB, 3 * MIB, WRITABLE, MAP_FIXED);
}

SITE void committed_by_mprotect(void) {
    char *start = map(NULL, 1024 * MIB, PROT_NONE, MAP_NORESERVE);
    mprotect(start, 7 * MIB, WRITABLE);
    mprotect(start, 5 * MIB, WRITABLE);
}

SITE void committed_by_mmap(void) {
    char *start = map(NULL, 1024 * MIB, PROT_NONE, MAP_NORESERVE);
    map(start, 6 * MIB, WRITABLE, MAP_FIXED);
    map(start + 4 * MIB, 2 * MIB, PROT_NONE, MAP_FIXED);
}

SITE void file_backed(void) {
    KEEP(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0));
}

SITE void small_mapping(void) {
    map(NULL, 65536, WRITABLE, 0);
}

static void mappings(void) {
    trimmed();
    grown();
    shrunk();
    overlay(overlaid());
    committed_by_mprotect();
    committed_by_mmap();
    file_backed();
    small_mapping();
    unmapped();
    large_malloc();
}

static void release(void) {
    while (last) {
        void *block = last;
        last = *(void **)block;
        free(block);
    }
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

int main(void) {
    static const struct scene scenes[] = {{"leak", leak_blocks},  {"spike", spike},
                                          {"churn", churn},       {"arenas", leak_arenas},
                                          {"mappings", mappings}, {"release", release}};
    return known_serve(scenes, COUNT(scenes));
}
