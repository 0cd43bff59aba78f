// jemalloc's own interface.
//
// Without jemalloc these exports are withdrawn at load. But the loader may have bound a weak
// reference to one before that, and the program then calls it. So they fall back on the plain
// allocator.
#include "shim/hooks/hook.h"
#include "shim/profiles/memory/heap.h"

#include <malloc.h>
#include <stdlib.h>

enum { ALIGNMENT_LOG_MASK = 0x3f, ZEROED = 0x40 };

static void *allocate_plainly(size_t size, int flags) {
    size_t alignment = (size_t)1 << (flags & ALIGNMENT_LOG_MASK);
    void *address = PROGRAM(memalign)(alignment, size);
    return address && (flags & ZEROED) ? memset(address, 0, PROGRAM(malloc_usable_size)(address))
                                       : address;
}

static void *move_plainly(void *old, size_t size, int flags) {
    void *address = allocate_plainly(size, flags);
    if (address) {
        size_t old_size = PROGRAM(malloc_usable_size)(old);
        memcpy(address, old, old_size < size ? old_size : size);
        PROGRAM(free)(old);
    }
    return address;
}

FAST_HOOK(REAL_MALLOCX, void *, mallocx, (size_t size, int flags), (size, flags),
          !heap_passes(size)) {
    if (!REAL(mallocx))
        return allocate_plainly(size, flags);
    struct heap_draw draw = heap_draw(size);
    return heap_allocated(draw, REAL_AT_HAND(mallocx)(size, flags), size);
}

HOOK_IN(REAL_MALLOCX, void *, rallocx, (void *old, size_t size, int flags)) {
    if (!REAL(rallocx))
        return move_plainly(old, size, flags);
    struct live_record detached = heap_detach(old);
    struct heap_draw draw = heap_draw(size);
    void *address = REAL_AT_HAND(rallocx)(old, size, flags);
    if (unlikely(detached.row))
        heap_end_resize(old, &detached, address);
    return heap_allocated(draw, address, size);
}

HOOK_IN(REAL_MALLOCX, size_t, sallocx, (const void *address, int flags)) {
    return REAL(sallocx) ? REAL_AT_HAND(sallocx)(address, flags)
                         : PROGRAM(malloc_usable_size)((void *)address);
}

// It resizes in place, if it can.
HOOK_IN(REAL_MALLOCX, size_t, xallocx, (void *address, size_t size, size_t extra, int flags)) {
    size_t before = sallocx(address, 0);
    size_t after = REAL(xallocx) ? REAL_AT_HAND(xallocx)(address, size, extra, flags) : before;
    if (after != before) {
        if (live_may_hold(address))
            heap_forget(address);
        size_t asked = after < size + extra ? after : size + extra;
        heap_allocated(heap_draw(asked), address, asked);
    }
    return after;
}

HOOK_IN(REAL_MALLOCX, void, dallocx, (void *address, int flags)) {
    if (unlikely(live_may_hold(address)))
        heap_forget(address);
    return REAL(dallocx) ? REAL_AT_HAND(dallocx)(address, flags) : PROGRAM(free)(address);
}

HOOK_IN(REAL_MALLOCX, void, sdallocx, (void *address, size_t size, int flags)) {
    if (unlikely(live_may_hold(address)))
        heap_forget(address);
    return REAL(sdallocx) ? REAL_AT_HAND(sdallocx)(address, size, flags) : PROGRAM(free)(address);
}
