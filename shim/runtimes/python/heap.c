// Reports Python's small objects to the heap recorder. They come from the interpreter's own arenas,
// so the hook of malloc never sees them.
//
// We wrap its allocators through its public API, as tracemalloc does. That is done as it maps its
// first arena: by then it has chosen its allocators, and is still starting up on one thread.
#include "shim/base/caveats.h"
#include "shim/process/loader.h"
#include "shim/runtimes/python/python.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// PyMemAllocatorEx and PyObjectArenaAllocator.
struct python_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void *(*allocate_zeroed)(void *context, size_t count, size_t size);
    void *(*resize)(void *context, void *old, size_t size);
    void (*release)(void *context, void *address);
};

// The context of the debug hooks, with the allocator that they call.
struct python_debug_hooks {
    char domain_letter;
    struct python_allocator inner;
};

struct python_arenas {
    void *context, *allocate, *release;
};

enum { DOMAIN_MEMORY = 1, DOMAIN_OBJECTS, DOMAINS };

// The smallest request that pymalloc passes to malloc.
enum { ALWAYS_PASSED_ON = 513 };

// The function that maps an arena is shorter than this.
enum { ARENA_FUNCTION_SIZE = 192 };

static const struct runtime_heap_recorder *recorder;
static struct python_allocator wrapped[DOMAINS];
static uintptr_t maps_arena;
static bool uses_mimalloc;

// False with plain pymalloc. There we make it move each sampled object to a block from malloc, by
// growing the object and shrinking it again. The hook of free then sees the object die, and all the
// other frees need no wrapper.
static bool wraps_frees;

static void *sample_if_drawn(struct heap_draw draw, void *address, size_t size, int domain) {
    const struct python_allocator *allocator = &wrapped[domain];
    if (!heap_is_sample(draw, address))
        return address;
    if (!wraps_frees) {
        size_t countdown = local.heap_countdown;
        local.heap_countdown = SIZE_MAX;
        void *moved = allocator->resize(allocator->context, address,
                                        size > ALWAYS_PASSED_ON ? size : ALWAYS_PASSED_ON);
        void *shrunk = moved ? allocator->resize(allocator->context, moved, size) : NULL;
        local.heap_countdown = countdown;
        if (!moved)
            return address;
        address = shrunk ? shrunk : moved;
    }
    recorder->sample(address, size, draw.weight);
    return address;
}

static __attribute__((noinline)) void *allocate_slowly(void *context, size_t size, int domain) {
    struct heap_draw draw = recorder->draw(size);
    return sample_if_drawn(draw, wrapped[domain].allocate(context, size), size, domain);
}

static __attribute__((noinline)) void *allocate_zeroed_slowly(void *context, size_t count,
                                                              size_t size, int domain) {
    struct heap_draw draw = recorder->draw(count * size);
    return sample_if_drawn(draw, wrapped[domain].allocate_zeroed(context, count, size),
                           count * size, domain);
}

static __attribute__((noinline)) void *resize_slowly(void *context, void *old, size_t size,
                                                     int domain) {
    struct heap_draw draw = recorder->draw(size);
    void *address = wraps_frees ? recorder->resize(wrapped[domain].resize, context, old, size)
                                : wrapped[domain].resize(context, old, size);
    return sample_if_drawn(draw, address, size, domain);
}

// Each is installed with the context of the allocator that it wraps, so its fast path ends in a
// jump.
#define WRAPPERS(name, domain)                                                                     \
    static HOT void *allocate_##name(void *context, size_t size) {                                 \
        return heap_passes(size) ? wrapped[domain].allocate(context, size)                         \
                                 : allocate_slowly(context, size, domain);                         \
    }                                                                                              \
    static HOT void *allocate_zeroed_##name(void *context, size_t count, size_t size) {            \
        return heap_passes(count * size) ? wrapped[domain].allocate_zeroed(context, count, size)   \
                                         : allocate_zeroed_slowly(context, count, size, domain);   \
    }                                                                                              \
    static HOT void *resize_##name(void *context, void *old, size_t size) {                        \
        return likely(!(wraps_frees && live_may_hold(old)) && heap_passes(size))                   \
                   ? wrapped[domain].resize(context, old, size)                                    \
                   : resize_slowly(context, old, size, domain);                                    \
    }                                                                                              \
    static HOT void release_##name(void *context, void *address) {                                 \
        if (unlikely(live_may_hold(address)))                                                      \
            recorder->forget(address);                                                             \
        wrapped[domain].release(context, address);                                                 \
    }

WRAPPERS(memory, DOMAIN_MEMORY)
WRAPPERS(object, DOMAIN_OBJECTS)

static const struct python_allocator wrappers[DOMAINS] = {
    [DOMAIN_MEMORY] = {NULL, allocate_memory, allocate_zeroed_memory, resize_memory,
                       release_memory},
    [DOMAIN_OBJECTS] = {NULL, allocate_object, allocate_zeroed_object, resize_object,
                        release_object},
};

// Does nothing if they are plain malloc, which our hooks see already, or if the program has
// replaced them, in which case the interpreter gives no name for them.
static void wrap(const struct exports *exports) {
    typedef void access(int domain, struct python_allocator *allocator);
    access *get = (access *)exports_find(exports, "PyMem_GetAllocator").address;
    access *set = (access *)exports_find(exports, "PyMem_SetAllocator").address;
    const char *(*get_name)(void) =
        (const char *(*)(void))exports_find(exports, "_PyMem_GetCurrentAllocatorName").address;
    void (*get_arenas)(struct python_arenas *) =
        (void (*)(struct python_arenas *))exports_find(exports, "PyObject_GetArenaAllocator")
            .address;
    const char *name = get && set && get_name && get_arenas ? get_name() : NULL;
    if (!name || !(strstr(name, "pymalloc") || strstr(name, "mimalloc")))
        return;
    // The interpreter recognizes its allocator by the addresses of its functions. Once we have
    // wrapped them it does not, and in these two cases the program would notice.
    const char *statistics = getenv("PYTHONMALLOCSTATS");
    if (statistics && *statistics)
        return caveats_add(CAVEAT_HEAP,
                           "Python's small objects are missing from heap profiles, because "
                           "PYTHONMALLOCSTATS is set.");
    if (strstr(name, "mimalloc") && !python.layout->is_free_threaded)
        return caveats_add(
            CAVEAT_HEAP,
            "Python's objects are missing from heap profiles, because PYTHONMALLOC "
            "is mimalloc, and sys.getallocatedblocks would give 0 if we counted them.");
    struct python_arenas arenas;
    get_arenas(&arenas);
    maps_arena = (uintptr_t)arenas.allocate;
    uses_mimalloc = strstr(name, "mimalloc");
    bool has_debug_hooks = strstr(name, "_debug");
    wraps_frees = uses_mimalloc || has_debug_hooks;
    for (int domain = DOMAIN_MEMORY; domain < DOMAINS; domain++) {
        struct python_allocator outer, wrapper = wrappers[domain];
        get(domain, &outer);
        // The debug hooks must stay outermost, or setting them up again would make them call
        // themselves.
        struct python_debug_hooks *hooks = has_debug_hooks ? outer.context : NULL;
        if (hooks && hooks->domain_letter != (domain == DOMAIN_MEMORY ? 'm' : 'o'))
            return caveats_add(CAVEAT_HEAP,
                               "Python's small objects are missing from heap profiles, because "
                               "its debug hooks have a layout that we don't know.");
        wrapped[domain] = hooks ? hooks->inner : outer;
        wrapper.context = wrapped[domain].context;
        wrapper.release = wraps_frees ? wrapper.release : wrapped[domain].release;
        if (hooks)
            hooks->inner = wrapper;
        else
            set(domain, &wrapper);
    }
}

bool python_heap_note_mapping(uintptr_t caller, int flags,
                              const struct runtime_heap_recorder *heap) {
    if (!runtime_range_has(python.code, caller))
        return false;
    // After a dlclose, the same library may be a fresh copy.
    static _Atomic uint64_t tried_after;
    uint64_t unloads = loader_unloads() + 1;
    const struct module *module = tried_after != unloads ? modules_find(caller) : NULL;
    if (module && module->serial == python.module_serial &&
        atomic_exchange(&tried_after, unloads) != unloads) {
        struct exports exports = exports_of(module);
        recorder = heap;
        wrap(&exports);
    }
    return caller - maps_arena < ARENA_FUNCTION_SIZE || (uses_mimalloc && flags & MAP_NORESERVE);
}
