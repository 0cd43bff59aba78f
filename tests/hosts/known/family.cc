// Ten blocks of 960 bytes through every way to allocate, of which four go back through the
// matching way to free. Each scene reports the functions that it ran.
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
#define CALL(Result, name, ...) call<Result>(dlsym(RTLD_DEFAULT, #name), __VA_ARGS__)

SITE void *seed() {
    return malloc(SIZE / 2);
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
    WAY(free_sized, p = malloc(SIZE), CALL(void, free_sized, p, SIZE)) \
    WAY(free_aligned_sized, p = aligned_alloc(64, SIZE), \
        CALL(void, free_aligned_sized, p, size_t{64}, SIZE)) \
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
    WAY(mallocx, p = CALL(void *, mallocx, SIZE, 0), CALL(void, dallocx, p, 0)) \
    WAY(sdallocx, p = CALL(void *, mallocx, SIZE, 0), CALL(void, sdallocx, p, SIZE, 0)) \
    WAY(rallocx, p = CALL(void *, rallocx, seed(), SIZE, 0), free(p))

// Some allocators answer with a new block, which must not be put down to the caller.
SITE void *shrink_to_nothing(void *block) {
    return realloc(block, 0); // NOLINT(clang-analyzer-optin.portability.UnixAPI)
}

#define DEFINE(name, allocate, release) \
    extern "C" { SITE void *via_##name() { void *p = nullptr; allocate; return p; } }
#define RUN(name, allocate, release) \
    for (int i = 0; i < 10; i++) { \
        void *p = via_##name(); \
        if (i < 4) release; else kept[kept_count++] = p; \
    } \
    known_report("via_" #name, 1);

STANDARD(DEFINE)
PVALLOC(DEFINE)
JEMALLOC(DEFINE)
static void standard() { STANDARD(RUN) }
static void paged() { PVALLOC(RUN) }
static void jemalloc() { JEMALLOC(RUN) } // clang-format on

SITE void refused() {
    void *block = nullptr;
    if (malloc(too_much) || calloc(too_much, 4) ||
        posix_memalign(&block, 64, too_much) == 0 || operator new(too_much, std::nothrow))
        abort();
}

int main() {
    static const scene scenes[] = {
        {"standard", standard}, {"pvalloc", paged}, {"jemalloc", jemalloc}, {"refused", refused}};
    return known_serve(scenes, COUNT(scenes));
}
