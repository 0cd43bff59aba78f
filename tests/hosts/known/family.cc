// Ten blocks of 960 bytes through every way to allocate, of which four go back through the
// matching way to free. After `often`, enough blocks to sample. Each scene reports the functions
// that it ran, and how many times.
// build: -fno-optimize-sibling-calls -std=c++17 -fsized-deallocation -fno-builtin
#include "tests/hosts/known/known.h"

#include <dlfcn.h>
#include <malloc.h>
#include <new>

namespace {
constexpr size_t SIZE = 960;
constexpr std::align_val_t WIDE{64};
volatile size_t too_much = SIZE_MAX / 2;
void *kept[1000];
size_t kept_count;

template <typename Result, typename... Arguments>
__attribute__((always_inline)) inline Result call(void *function, Arguments... arguments) {
    if (!function)
        errx(1, "a function is missing");
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}
} // namespace

// For functions that not every libc has.
#define LOOK_UP(name, ...) call<void>(dlsym(RTLD_DEFAULT, #name), __VA_ARGS__)

// For an allocator's own functions, which may be linked in and not exported.
#define OWN(name)                                                                                  \
    ({                                                                                             \
        extern char own_##name __asm__(#name) __attribute__((weak));                               \
        &own_##name;                                                                               \
    })
#define CALL(name, ...) call<void *>(OWN(name), ##__VA_ARGS__)

static int seeds, rounds;
static bool is_often;
static void *heap;

SITE void *seed(void *allocate = reinterpret_cast<void *>(malloc)) {
    seeds++;
    return call<void *>(allocate, SIZE / 2);
}

static const char *text() {
    static char letters[SIZE];
    return static_cast<char *>(memset(letters, 'x', SIZE - 1));
}

// clang-format off
#define STANDARD(WAY) \
    WAY(malloc, p = malloc(SIZE), free(p)) \
    WAY(calloc, p = calloc(SIZE / 8, 8), free(p)) \
    WAY(realloc, p = realloc(seed(), SIZE), free(p)) \
    WAY(realloc_of_null, p = realloc(p, SIZE), free(p)) \
    WAY(realloc_to_zero, p = malloc(SIZE), free(shrink_to_nothing(p))) \
    WAY(failed_realloc, p = malloc(SIZE); if (realloc(p, too_much)) abort(), free(p)) \
    WAY(reallocarray, p = reallocarray(seed(), SIZE / 8, 8), free(p)) \
    WAY(posix_memalign, if (posix_memalign(&p, 64, SIZE)) abort(), free(p)) \
    WAY(aligned_alloc, p = aligned_alloc(64, SIZE), free(p)) \
    WAY(memalign, p = memalign(64, SIZE), free(p)) \
    WAY(valloc, p = valloc(SIZE), free(p)) \
    WAY(strdup, p = strdup(text()), free(p)) \
    WAY(free_sized, p = malloc(SIZE), LOOK_UP(free_sized, p, SIZE)) \
    WAY(free_aligned_sized, p = aligned_alloc(64, SIZE), \
        LOOK_UP(free_aligned_sized, p, size_t{64}, SIZE)) \
    WAY(new, p = operator new(SIZE), operator delete(p)) \
    WAY(new_sized, p = operator new(SIZE), operator delete(p, SIZE)) \
    WAY(new_nothrow, p = operator new(SIZE, std::nothrow), operator delete(p, std::nothrow)) \
    WAY(new_aligned, p = operator new(SIZE, WIDE), operator delete(p, WIDE)) \
    WAY(new_aligned_sized, p = operator new(SIZE, WIDE), operator delete(p, SIZE, WIDE)) \
    WAY(new_aligned_nothrow, p = operator new(SIZE, WIDE, std::nothrow), \
        operator delete(p, WIDE, std::nothrow)) \
    WAY(array, p = operator new[](SIZE), operator delete[](p)) \
    WAY(array_sized, p = operator new[](SIZE), operator delete[](p, SIZE)) \
    WAY(array_nothrow, p = operator new[](SIZE, std::nothrow), operator delete[](p, std::nothrow)) \
    WAY(array_aligned, p = operator new[](SIZE, WIDE), operator delete[](p, WIDE)) \
    WAY(array_aligned_sized, p = operator new[](SIZE, WIDE), operator delete[](p, SIZE, WIDE)) \
    WAY(array_aligned_nothrow, p = operator new[](SIZE, WIDE, std::nothrow), \
        operator delete[](p, WIDE, std::nothrow))

// jemalloc has no pvalloc, and can't free what glibc's returns.
#define PVALLOC(WAY) WAY(pvalloc, p = pvalloc(SIZE), free(p))

#define JEMALLOC(WAY) \
    WAY(mallocx, p = CALL(mallocx, SIZE, 0), CALL(dallocx, p, 0)) \
    WAY(sdallocx, p = CALL(mallocx, SIZE, 0), CALL(sdallocx, p, SIZE, 0)) \
    WAY(rallocx, p = CALL(rallocx, seed(), SIZE, 0), free(p))

#define PREFIXED(WAY) \
    WAY(je_malloc, p = CALL(je_malloc, SIZE), CALL(je_free, p)) \
    WAY(je_calloc, p = CALL(je_calloc, SIZE / 8, 8L), CALL(je_dallocx, p, 0)) \
    WAY(je_realloc, p = CALL(je_realloc, seed(OWN(je_malloc)), SIZE), CALL(je_realloc, p, 0L)) \
    WAY(je_posix_memalign, CALL(je_posix_memalign, &p, WIDE, SIZE), CALL(je_free, p)) \
    WAY(je_aligned_alloc, p = CALL(je_aligned_alloc, WIDE, SIZE), CALL(je_free, p)) \
    WAY(je_memalign, p = CALL(je_memalign, WIDE, SIZE), CALL(je_free, p)) \
    WAY(je_valloc, p = CALL(je_valloc, SIZE), CALL(je_free, p)) \
    WAY(je_mallocx, p = CALL(je_mallocx, SIZE, 0), CALL(je_sdallocx, p, SIZE, 0)) \
    WAY(je_rallocx, p = CALL(je_rallocx, seed(OWN(je_malloc)), SIZE, 0), CALL(je_free, p))

#define TCMALLOC(WAY) \
    WAY(tc_malloc, p = CALL(tc_malloc, SIZE), CALL(tc_free, p)) \
    WAY(tc_calloc, p = CALL(tc_calloc, SIZE / 8, 8L), CALL(tc_cfree, p)) \
    WAY(tc_realloc, p = CALL(tc_realloc, seed(OWN(tc_malloc)), SIZE), CALL(tc_free, p)) \
    WAY(tc_memalign, p = CALL(tc_memalign, WIDE, SIZE), CALL(tc_free, p)) \
    WAY(tc_posix_memalign, CALL(tc_posix_memalign, &p, WIDE, SIZE), CALL(tc_free, p)) \
    WAY(tc_free_sized, p = malloc(SIZE), CALL(tc_free_sized, p, SIZE)) \
    WAY(tc_then_free, p = CALL(tc_malloc, SIZE), free(p)) \
    WAY(tc_new, p = CALL(tc_new, SIZE), CALL(tc_delete_sized, p, SIZE)) \
    WAY(tc_newarray, p = CALL(tc_newarray, SIZE), CALL(tc_deletearray, p)) \
    WAY(tc_new_aligned, p = CALL(tc_new_aligned, SIZE, WIDE), CALL(tc_delete_aligned, p, WIDE))

// In version 3.0, a new heap may take over the pages of a deleted one, and then destroy them.
#define MIMALLOC(WAY) \
    WAY(mi_malloc, p = CALL(mi_malloc, SIZE), CALL(mi_free, p)) \
    WAY(mi_malloc_small, p = CALL(mi_malloc_small, SIZE), CALL(mi_free_size, p, SIZE)) \
    WAY(mi_zalloc, p = CALL(mi_zalloc, SIZE), CALL(mi_cfree, p)) \
    WAY(mi_calloc, p = CALL(mi_calloc, SIZE / 8, 8L), CALL(mi_free, p)) \
    WAY(mi_mallocn, p = CALL(mi_mallocn, SIZE / 8, 8L), CALL(mi_free, p)) \
    WAY(mi_realloc, p = CALL(mi_realloc, seed(OWN(mi_malloc)), SIZE), CALL(mi_free, p)) \
    WAY(mi_rezalloc, p = CALL(mi_rezalloc, seed(OWN(mi_zalloc)), SIZE), CALL(mi_free, p)) \
    WAY(mi_strdup, p = CALL(mi_strdup, text()), CALL(mi_free, p)) \
    WAY(mi_new, p = CALL(mi_new, SIZE), CALL(mi_free, p)) \
    WAY(mi_malloc_aligned, p = CALL(mi_malloc_aligned, SIZE, WIDE), \
        CALL(mi_free_size_aligned, p, SIZE, WIDE)) \
    WAY(mi_zalloc_aligned, p = CALL(mi_zalloc_aligned, SIZE, WIDE), \
        CALL(mi_free_aligned, p, WIDE)) \
    WAY(mi_realloc_aligned, p = CALL(mi_realloc_aligned, seed(OWN(mi_malloc)), SIZE, WIDE), \
        CALL(mi_free, p)) \
    WAY(mi_heap_malloc, p = CALL(mi_heap_malloc, new_heap(), SIZE), CALL(mi_free, p)) \
    WAY(mi_heap_realloc, p = CALL(mi_heap_realloc, heap, seed(OWN(mi_malloc)), SIZE), \
        CALL(mi_free, p)) \
    WAY(mi_heap_destroy, p = CALL(mi_heap_malloc, new_heap(), SIZE), CALL(mi_heap_destroy, heap)) \
    WAY(mi_heap_delete, p = CALL(mi_heap_calloc, new_heap(), SIZE / 8, 8L); \
        CALL(mi_heap_delete, heap), CALL(mi_free, p))

// Only where mimalloc has replaced malloc.
#define MIXED(WAY) \
    WAY(mi_then_free, p = CALL(mi_malloc, SIZE), free(p)) \
    WAY(malloc_then_mi, p = malloc(SIZE), CALL(mi_free, p))

// mimalloc allocates its record of a heap, which is not the block that a way counts.
SITE void *new_heap() {
    return heap = CALL(mi_heap_new);
}

// Some allocators answer with a new block, which must not be put down to the caller.
SITE void *shrink_to_nothing(void *block) {
    return realloc(block, 0); // NOLINT(clang-analyzer-optin.portability.UnixAPI)
}

#define DEFINE(name, allocate, release) \
    extern "C" { SITE void *via_##name() { void *p = nullptr; allocate; return p; } }
#define RUN(name, allocate, release) \
    rounds = is_often && !strstr(#allocate, "new_heap") ? 20000 : 10; \
    for (int i = 0; i < rounds; i++) { \
        void *p = via_##name(); \
        if (i < rounds - 6) release; else kept[kept_count++] = p; \
    } \
    known_report("via_" #name, rounds);

#define SCENE(name, WAYS) \
    WAYS(DEFINE) static void name() { WAYS(RUN) known_report("seeds", seeds); }
SCENE(standard, STANDARD)
SCENE(paged, PVALLOC)
SCENE(jemalloc, JEMALLOC)
SCENE(prefixed, PREFIXED)
SCENE(tcmalloc, TCMALLOC)
SCENE(mimalloc, MIMALLOC)
SCENE(mixed, MIXED) // clang-format on

SITE void refused() {
    void *block = nullptr;
    if (malloc(too_much) || calloc(too_much, 4) ||
        posix_memalign(&block, 64, too_much) == 0 || operator new(too_much, std::nothrow))
        abort();
}

int main() {
    static const scene scenes[] = {
        {"standard", standard}, {"pvalloc", paged},     {"jemalloc", jemalloc},
        {"refused", refused},   {"prefixed", prefixed}, {"tcmalloc", tcmalloc},
        {"mimalloc", mimalloc}, {"mixed", mixed},       {"often", [] { is_often = true; }}};
    return known_serve(scenes, COUNT(scenes));
}
