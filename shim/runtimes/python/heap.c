#include "shim/runtimes/python/heap.h"

#include "shim/base/caveats.h"
#include "shim/process/budget.h"
#include "shim/process/loader.h"
#include "shim/process/self.h"
#include "shim/runtimes/python/duty_cycle.h"
#include "shim/runtimes/python/free_lists.h"
#include "shim/runtimes/python/growth.h"

#include <link.h>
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

// What the debug hooks add to each request.
enum { DEBUG_PADDING = 3 * sizeof(size_t) };

// The function that maps an arena is shorter than this.
enum { ARENA_FUNCTION_SIZE = 192 };

// A thread ends the duty cycle's window after this many calls of the allocator of memory.
enum { CALLS_IN_WINDOW = 256 };

// A thread checks that free lists are still off after this many calls for their sizes: a prime, so
// that no loop's rhythm hides a size. Once it finds one on, it checks at every call for a while,
// since the program may be collecting garbage after each request.
enum { CALLS_BEFORE_CHECK = 127, CAREFUL_CALLS = 1024 };

static const struct runtime_heap_recorder *recorder;
static struct python_allocator wrapped[DOMAINS];
static uintptr_t maps_arena;
static bool uses_mimalloc;

// False with plain pymalloc. There we make it move each sampled object to a block from malloc, by
// growing the object and shrinking it again. The hook of free then sees the object die, and all the
// other frees need no wrapper.
static bool wraps_frees;

// The wrappers leave larger requests to the hook of malloc.
static size_t largest_counted;

// The interpreter's variable that holds its allocator of objects, if those wrappers may be taken
// out; the memory in which it lies; and the serial of that module.
static struct python_allocator *installed;
static struct runtime_range variables;
static uint64_t installed_in;

static _Atomic double objects_weight = 1;

// The bytes of the objects that were counted down in picked windows, and that figure as of the
// weight's last change. Nothing is added at other times, since threads with no common GIL would
// fight over the variable.
static uint64_t object_bytes;
static _Atomic uint64_t weighed_bytes;

static THREAD_LOCAL unsigned memory_calls, unchecked_calls;

THREAD_LOCAL bool python_heap_is_sample_in_doubt;

// As heap_passes.
static ALWAYS_INLINE bool passes(size_t size, int domain) {
    if (domain == DOMAIN_MEMORY && unlikely(++memory_calls % CALLS_IN_WINDOW == 0))
        return false;
    if (unlikely(size > largest_counted))
        return true;
    if (domain == DOMAIN_OBJECTS && objects_weight > 1)
        object_bytes += size;
    return heap_passes(size);
}

static struct heap_draw draw_for(size_t size, int domain) {
    if (domain == DOMAIN_MEMORY) {
        if (memory_calls % CALLS_IN_WINDOW == 0) {
            python_duty_cycle_end_window();
            // An extension can get away with asking for a larger block without the GIL.
            if (size < ALWAYS_PASSED_ON)
                python_growth_follow_settings();
        } else {
            python_growth_note_draw(size, recorder);
        }
        return size > largest_counted ? (struct heap_draw){0} : recorder->draw(size);
    }
    // One call in about this many ends the countdown. To count them all would cost half as much
    // again.
    double calls =
        1 + (double)local.heap_gaps[heap_class_of(size)].rate / (double)(size ? size : 1);
    double weight = objects_weight;
    python_duty_cycle_note_calls(calls * weight);
    python_growth_note_draw(size, recorder);
    struct heap_draw draw = recorder->draw(size);
    draw.weight *= weight;
    return draw;
}

static void *sample_if_drawn(struct heap_draw draw, void *address, size_t size, int domain) {
    const struct python_allocator *allocator = &wrapped[domain];
    if (!heap_is_sample(draw, address))
        return address;
    if (!wraps_frees) {
        size_t *left = &local.heap_gaps[heap_class_of(size)].countdown, countdown = *left;
        *left = SIZE_MAX;
        void *moved = allocator->resize(allocator->context, address,
                                        size > ALWAYS_PASSED_ON ? size : ALWAYS_PASSED_ON);
        void *shrunk = moved ? allocator->resize(allocator->context, moved, size) : NULL;
        *left = countdown;
        if (!moved)
            return address;
        address = shrunk ? shrunk : moved;
    }
    int64_t spent = budget_spent();
    python_heap_is_sample_in_doubt = python_free_lists_is_stuck_on(size);
    recorder->sample(address, size, draw.weight);
    python_heap_is_sample_in_doubt = false;
    python_growth_note_sample(address, size, draw.weight);
    if (domain == DOMAIN_OBJECTS)
        python_duty_cycle_note_sample((double)(budget_spent() - spent) * objects_weight);
    return address;
}

static __attribute__((noinline)) void *allocate_slowly(void *context, size_t size, int domain) {
    struct heap_draw draw = draw_for(size, domain);
    return sample_if_drawn(draw, wrapped[domain].allocate(context, size), size, domain);
}

static ALWAYS_INLINE void *count_and_allocate(void *context, size_t size, int domain) {
    return passes(size, domain) ? wrapped[domain].allocate(context, size)
                                : allocate_slowly(context, size, domain);
}

static __attribute__((noinline)) void check_free_lists(size_t size) {
    static THREAD_LOCAL int careful_calls;
    careful_calls = python_free_lists_keep_off() ? CAREFUL_CALLS : careful_calls;
    if (careful_calls) {
        careful_calls--;
    } else {
        unchecked_calls = CALLS_BEFORE_CHECK;
        python_growth_note_calls(size, CALLS_BEFORE_CHECK * objects_weight, recorder);
    }
}

static ALWAYS_INLINE void note_call_without_free_list(size_t size) {
    if (size == python_free_lists.dict_size)
        python_free_lists_note_dict();
    if (unlikely(!unchecked_calls || !--unchecked_calls) && size < HEAP_TALLIED_SIZES)
        check_free_lists(size);
}

static __attribute__((noinline)) void *allocate_without_free_list(void *context, size_t size) {
    note_call_without_free_list(size);
    return count_and_allocate(context, size, DOMAIN_OBJECTS);
}

static __attribute__((noinline)) void *allocate_zeroed_slowly(void *context, size_t count,
                                                              size_t size, int domain) {
    struct heap_draw draw = draw_for(count * size, domain);
    return sample_if_drawn(draw, wrapped[domain].allocate_zeroed(context, count, size),
                           count * size, domain);
}

static __attribute__((noinline)) void *resize_slowly(void *context, void *old, size_t size,
                                                     int domain) {
    struct heap_draw draw = draw_for(size, domain);
    void *address = wraps_frees ? recorder->resize(wrapped[domain].resize, context, old, size)
                                : wrapped[domain].resize(context, old, size);
    return sample_if_drawn(draw, address, size, domain);
}

// The allocators that we wrap ignore their context. So a fast path ends in a jump, and the context
// is free to mark each copy of the structure that we install.
#define WRAPPERS(name, domain)                                                                     \
    static HOT void *allocate_##name(void *context, size_t size) {                                 \
        return (domain) == DOMAIN_OBJECTS && unlikely(python_free_lists_are_off(size))             \
                   ? allocate_without_free_list(context, size)                                     \
                   : count_and_allocate(context, size, domain);                                    \
    }                                                                                              \
    static HOT void *allocate_zeroed_##name(void *context, size_t count, size_t size) {            \
        return passes(count * size, domain)                                                        \
                   ? wrapped[domain].allocate_zeroed(context, count, size)                         \
                   : allocate_zeroed_slowly(context, count, size, domain);                         \
    }                                                                                              \
    static HOT void *resize_##name(void *context, void *old, size_t size) {                        \
        if ((domain) == DOMAIN_OBJECTS && unlikely(python_free_lists_are_off(size)))               \
            note_call_without_free_list(size);                                                     \
        return likely(!(wraps_frees && live_may_hold(old)) && passes(size, domain))                \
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
    [DOMAIN_MEMORY] = {&wrapped[DOMAIN_MEMORY], allocate_memory, allocate_zeroed_memory,
                       resize_memory, release_memory},
    [DOMAIN_OBJECTS] = {&wrapped[DOMAIN_OBJECTS], allocate_object, allocate_zeroed_object,
                        resize_object, release_object},
};

static const struct python_allocator *const with_wrappers = &wrappers[DOMAIN_OBJECTS];
static const struct python_allocator *const without_wrappers = &wrapped[DOMAIN_OBJECTS];

// The host may be changing a copy as we read it.
#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

static bool is_ours(const struct python_allocator *copy) {
    if (LOAD(copy->context) != with_wrappers->context)
        return false;
    __auto_type allocate = LOAD(copy->allocate);
    return allocate == with_wrappers->allocate || allocate == without_wrappers->allocate;
}

// The first copy of our structure among the variables that lies above `after`, or NULL.
static struct python_allocator *find_copy(const struct python_allocator *after) {
    uintptr_t at = after ? (uintptr_t)(after + 1) : (variables.start + sizeof at - 1) & -sizeof at;
    for (uintptr_t end = variables.start + variables.size; at + sizeof *after <= end;
         at += sizeof at)
        if (unlikely(is_ours((struct python_allocator *)at)))
            return (struct python_allocator *)at;
    return NULL;
}

// This needs none of the interpreter's locks. Any mixture of the wrappers and the wrapped functions
// is a sound allocator, and a function that another tool has just installed is left alone.
static void switch_copy(struct python_allocator *copy, bool is_in) {
    struct python_allocator from = is_in ? *without_wrappers : *with_wrappers;
    const struct python_allocator *to = is_in ? with_wrappers : without_wrappers;
#define SWITCH(function)                                                                           \
    if (LOAD(copy->function) == from.function)                                                     \
    __atomic_compare_exchange_n(&copy->function, &from.function, to->function, false,              \
                                __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)
    SWITCH(allocate);
    SWITCH(allocate_zeroed);
    SWITCH(resize);
}

bool python_heap_can_switch(void) {
    return installed && installed_in == python.module_serial && is_ours(installed);
}

void python_heap_set_weight(double weight) {
    if (objects_weight != weight) {
        uint64_t bytes = LOAD(object_bytes);
        int64_t since = (int64_t)(bytes - atomic_exchange(&weighed_bytes, bytes));
        if (since > 0 && objects_weight > 1)
            recorder->weigh(since, objects_weight);
        objects_weight = weight;
    }
    if (python_heap_can_switch())
        switch_copy(installed, weight > 0);
}

bool python_heap_put_in_everywhere(void) {
    bool is_found = python_heap_can_switch();
    if (!is_found && installed_in == python.module_serial)
        for (struct python_allocator *copy = NULL; (copy = find_copy(copy)); is_found = true)
            switch_copy(copy, true);
    python_heap_set_weight(1);
    return is_found;
}

// From 3.12 the allocators are in _PyRuntime. Before, they are in the same segment as that.
static struct runtime_range find_variables(const struct exports *exports) {
    if (python.layout->minor >= 12)
        return python.runtime;
    const struct module *module = exports->module;
    const ElfW(Ehdr) *header = (const void *)module->header;
    const ElfW(Phdr) *segments = (const void *)(module->header + header->e_phoff);
    uintptr_t runtime = exports_find(exports, "_PyRuntime").address;
    for (size_t i = 0; i < header->e_phnum; i++) {
        struct runtime_range range = {module->bias + segments[i].p_vaddr, segments[i].p_memsz};
        if (segments[i].p_type == PT_LOAD && runtime_range_has(range, runtime))
            return range;
    }
    return (struct runtime_range){0};
}

// Does nothing if they are plain malloc, which our hooks see already, or if we or the program have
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
    if (name && strncmp(name, "malloc", strlen("malloc")) == 0)
        return caveats_add(CAVEAT_HEAP,
                           "Python's tuples, lists, dicts and numbers may be charged to a function "
                           "that used their memory earlier, because PYTHONMALLOC is malloc.");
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
    // Then the hooks of malloc and free see every large block, and the death of every sample.
    bool relies_on_hooks = !wraps_frees && !self.bypasses_allocator_hooks;
    largest_counted = relies_on_hooks ? ALWAYS_PASSED_ON - 1 : SIZE_MAX;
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
        wrapper.release = wraps_frees ? wrapper.release : wrapped[domain].release;
        if (hooks)
            hooks->inner = wrapper;
        else
            set(domain, &wrapper);
    }
    python_free_lists_start(exports, has_debug_hooks ? DEBUG_PADDING : 0);
    variables = find_variables(exports);
    installed = relies_on_hooks ? find_copy(NULL) : NULL;
    installed_in = python.module_serial;
}

const struct runtime_heap_recorder *python_heap_holder_of_moved(void) {
    return wrapped[DOMAIN_OBJECTS].allocate && !wraps_frees ? recorder : NULL;
}

static bool maps_arena_from(uintptr_t caller) {
    return caller - maps_arena < ARENA_FUNCTION_SIZE;
}

// A second Py_Initialize may put back the plain allocators. From 3.12 it takes a lock to ask which
// they are, so we ask only during start-up, which always maps memory for the first frame. An older
// version may start in the arenas that it still has.
static bool may_have_restarted(void) {
    return python.layout->minor < 12 || !(python.is_initialized() || python.is_finalizing());
}

bool python_heap_note_mapping(uintptr_t caller, int flags,
                              const struct runtime_heap_recorder *heap) {
    if (!runtime_range_has(python.code, caller))
        return false;
    // After a dlclose, the same library may be a fresh copy.
    static _Atomic uint64_t tried_after;
    uint64_t unloads = loader_unloads() + 1;
    bool may_be_reset = maps_arena_from(caller) && may_have_restarted();
    const struct module *module =
        tried_after != unloads || may_be_reset ? modules_find(caller) : NULL;
    if (module && module->serial == python.module_serial &&
        (atomic_exchange(&tried_after, unloads) != unloads || may_be_reset)) {
        struct exports exports = exports_of(module);
        recorder = heap;
        wrap(&exports);
    }
    bool is_arena = maps_arena_from(caller);
    if (is_arena)
        python_duty_cycle_note_growth();
    return is_arena || (uses_mimalloc && flags & MAP_NORESERVE);
}
