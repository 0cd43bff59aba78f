// The C allocator. Every call goes on unchanged, and no block gets a header.
#include "shim/base/memory/pages.h"
#include "shim/hooks/hook.h"
#include "shim/profiles/memory/heap.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

// What the fast paths jump to until the real functions have been looked up.
static void *first_malloc(size_t size);
static void first_free(void *address);

REAL_FUNCTION(malloc, REAL_LIBC, (void *)first_malloc);
REAL_FUNCTION(free, REAL_LIBC, (void *)first_free);

// See real_use_early_memory. NULL if the host's allocator is to be used.
static void *allocate_early(size_t size) {
    void *address = unlikely(local.uses_early_memory) ? real_early_allocate(size) : NULL;
    if (address)
        live_flag(address);
    return address;
}

static void *first_malloc(size_t size) {
    return ((__typeof__(&malloc))real_find(&real_malloc))(size);
}

static __attribute__((noinline)) void *malloc_slowly(size_t size) {
    void *early = allocate_early(size);
    if (early)
        return early;
    struct heap_draw draw = heap_draw(size);
    return heap_allocated(draw, REAL_AT_HAND(malloc)(size), size);
}

EXPORT HOT void *malloc(size_t size) {
    if (unlikely(!heap_passes(size)))
        return malloc_slowly(size);
    return REAL_AT_HAND(malloc)(size);
}

static void first_free(void *address) {
    if (!local.uses_early_memory)
        ((__typeof__(&free))real_find(&real_free))(address);
}

static __attribute__((noinline)) void free_slowly(void *address) {
    heap_forget(address);
    if (!real_early_holds(address))
        REAL_AT_HAND(free)(address);
}

EXPORT HOT void free(void *address) {
    if (unlikely(live_may_hold(address)))
        return free_slowly(address);
    REAL_AT_HAND(free)(address);
}

// The product may overflow here, but then the call fails anyway.
FAST_HOOK(REAL_LIBC, void *, calloc, (size_t count, size_t size), (count, size),
          !heap_passes(count * size)) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        total = SIZE_MAX;
    void *early = allocate_early(total);
    if (early)
        return early;
    __auto_type next = REAL(calloc);
    struct heap_draw draw = heap_draw(total);
    return heap_allocated(draw, next(count, size), total);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ALIGNED(name, parameters, arguments)                                                       \
    FAST_HOOK(REAL_LIBC, void *, name, parameters, arguments, !heap_passes(size)) {                \
        __auto_type next = REAL(name);                                                             \
        struct heap_draw draw = heap_draw(size);                                                   \
        return heap_allocated(draw, next arguments, size);                                         \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
ALIGNED(memalign, (size_t alignment, size_t size), (alignment, size))
ALIGNED(aligned_alloc, (size_t alignment, size_t size), (alignment, size))
ALIGNED(valloc, (size_t size), (size))

FAST_HOOK(REAL_LIBC, int, posix_memalign, (void **address, size_t alignment, size_t size),
          (address, alignment, size), !heap_passes(size)) {
    // clang-format on
    __auto_type next = REAL(posix_memalign);
    struct heap_draw draw = heap_draw(size);
    int error = next(address, alignment, size);
    if (error == 0)
        heap_allocated(draw, *address, size);
    return error;
}

// It gives whole pages.
HOOK(void *, pvalloc, (size_t size)) {
    __auto_type next = REAL(pvalloc);
    size_t rounded = (size + pages_size() - 1) & -pages_size();
    struct heap_draw draw = heap_draw(rounded);
    return heap_allocated(draw, next(size), rounded);
}

static COLD void *move_early(const void *old, size_t size) {
    void *address = malloc(size);
    if (address && old)
        memcpy(address, old, size < real_early_size(old) ? size : real_early_size(old));
    return address;
}

FAST_HOOK(REAL_LIBC, void *, realloc, (void *old, size_t size), (old, size),
          live_may_hold(old) || !heap_passes(size)) {
    if (unlikely(real_early_holds(old) || (local.uses_early_memory && !old)))
        return move_early(old, size);
    __auto_type next = REAL(realloc);
    struct live_record detached = heap_detach(old);
    struct heap_draw draw = heap_draw(size);
    void *address = next(old, size);
    if (unlikely(detached.row))
        heap_end_resize(old, &detached, address || size == 0);
    return heap_allocated(draw, address, size);
}

FAST_HOOK(REAL_LIBC, size_t, malloc_usable_size, (void *address), (address),
          real_early_holds(address)) {
    return real_early_holds(address) ? real_early_size(address) : REAL(malloc_usable_size)(address);
}

// There is no real function to call: glibc's, which serves any allocator that lacks one, is just
// this.
// NOLINTNEXTLINE(readability-redundant-declaration): older headers lack it.
EXPORT void *reallocarray(void *old, size_t count, size_t size);
EXPORT void *reallocarray(void *old, size_t count, size_t size) {
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return PROGRAM(realloc)(old, total);
    errno = ENOMEM;
    return NULL;
}

// C23 allows these to be just free.
EXPORT void free_sized(void *address, size_t size);
EXPORT void free_sized(void *address, size_t size) {
    (void)size;
    PROGRAM(free)(address);
}

EXPORT void free_aligned_sized(void *address, size_t alignment, size_t size);
EXPORT void free_aligned_sized(void *address, size_t alignment, size_t size) {
    (void)alignment, (void)size;
    PROGRAM(free)(address);
}
