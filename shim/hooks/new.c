// C++'s operator new and delete, which some allocators provide without going through malloc.
//
// In a program without C++ these exports are withdrawn at load, so that a plugin gets its own. What
// was bound to them before that gets the plain allocator.
#include "shim/hooks/hook.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/heap_count.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>

// Only a C++ library can call the new_handler and throw bad_alloc.
static COLD void *find_in_runtime(const char *name) {
    void *runtime = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    if (!runtime)
        runtime = dlopen("libc++.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return runtime ? dlsym(runtime, name) : NULL;
}

static ALWAYS_INLINE bool passes(size_t size) {
    local.new_bytes += size;
    return heap_passes(size);
}

static void *allocated(struct heap_draw draw, void *address, size_t size) {
    if (heap_is_sample(draw, address))
        heap_count_note_own_new();
    else if (!heap_count_has_own_new())
        return address;
    return heap_allocated(draw, address, size);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define NEW(name, parameters, arguments, alignment)                                                \
    FAST_HOOK(REAL_NEW, void *, name, parameters, arguments, !passes(size)) {                      \
        __auto_type next = REAL(name);                                                             \
        if (unlikely(!next)) {                                                                     \
            void *address = PROGRAM(memalign)(alignment, size ? size : 1);                         \
            if (address || !(next = (__typeof__(next))find_in_runtime(#name)))                     \
                return address;                                                                    \
        }                                                                                          \
        struct heap_draw draw = heap_draw(size);                                                   \
        return allocated(draw, next arguments, size);                                              \
    }

#define DELETE(name, parameters, arguments)                                                        \
    FAST_HOOK(REAL_NEW, void, name, parameters, arguments, live_may_hold(address)) {               \
        if (live_may_hold(address))                                                                \
            heap_forget(address);                                                                  \
        __auto_type next = REAL(name);                                                             \
        return next ? next arguments : PROGRAM(free)(address);                                     \
    }

// `nw` and `dl` are the single forms in the mangled names, and `na` and `da` those for arrays.
#define NEW_FORMS(prefix)                                                                          \
    NEW(prefix##m, (size_t size), (size), 1)                                                       \
    NEW(prefix##mRKSt9nothrow_t, (size_t size, void *tag), (size, tag), 1)                         \
    NEW(prefix##mSt11align_val_t, (size_t size, size_t align), (size, align), align)               \
    NEW(prefix##mSt11align_val_tRKSt9nothrow_t, (size_t size, size_t align, void *tag),            \
        (size, align, tag), align)

#define DELETE_FORMS(prefix)                                                                       \
    DELETE(prefix##Pv, (void *address), (address))                                                 \
    DELETE(prefix##Pvm, (void *address, size_t size), (address, size))                             \
    DELETE(prefix##PvRKSt9nothrow_t, (void *address, void *tag), (address, tag))                   \
    DELETE(prefix##PvSt11align_val_t, (void *address, size_t align), (address, align))             \
    DELETE(prefix##PvmSt11align_val_t, (void *address, size_t size, size_t align),                 \
           (address, size, align))                                                                 \
    DELETE(prefix##PvSt11align_val_tRKSt9nothrow_t, (void *address, size_t align, void *tag),      \
           (address, align, tag))
// NOLINTEND(bugprone-macro-parentheses)

NEW_FORMS(_Znw)
NEW_FORMS(_Zna)
DELETE_FORMS(_Zdl)
DELETE_FORMS(_Zda)
