#include "shim/profiles/memory/own_heaps.h"

#include "shim/process/self.h"
#include "shim/runtimes/exports.h"

#include <stdatomic.h>

const struct own_heap own_heaps[] = {
    {"_ZN2v82V810GetVersionEv", NULL, FRAME_RUNTIME_HEAP, "V8",
     "To see the JavaScript objects there, ask for heap or leaks."},
    {"JNI_CreateJavaVM", NULL, FRAME_RUNTIME_HEAP, "the JVM",
     "To see the Java objects there, use jcmd PID GC.class_histogram."},
    {"_cgo_topofstack", "x_cgo_mmap ", FRAME_RUNTIME_HEAP, "Go",
     "To see the objects there, use Go's own heap profile."},
    {"ruby_init", NULL, FRAME_RUNTIME_HEAP, "Ruby",
     "To see the objects there, use ObjectSpace.dump_all."},
    {"zend_mm_startup", "zend_mm_ ", FRAME_RUNTIME_HEAP, "PHP",
     "To follow the values there, call memory_get_usage."},
    // Unless its objects are in the heap profile, and its arenas left out as an allocator's.
    {"PyObject_GetArenaAllocator", "_PyObject_ArenaMmap _PyMem_ArenaAlloc ", FRAME_RUNTIME_HEAP,
     "Python", "To see the objects there, use tracemalloc."},
    {"malloc",
     "os_pages_ pages_map pages_commit_impl je_pages_ _rjem_je_pages_ " // jemalloc
     "unix_mmap mi_unix_mmap mi_os_ _mi_ "                              // mimalloc
     "tcmalloc:: MmapSysAllocator:: rml::internal:: ",                  // tcmalloc and TBB
     FRAME_ALLOCATOR, "a built-in allocator",
     "To see the blocks there, use that allocator's own profiler, or a build that calls malloc."},
};

static _Atomic uintptr_t runtime_start, runtime_size;

void own_heaps_examine(uintptr_t caller) {
    static _Atomic uintptr_t examined[31];
    if (runtime_size || !self_is_active() || examined[caller % COUNT_OF(examined)] == caller)
        return;
    examined[caller % COUNT_OF(examined)] = caller;
    const struct module *module = modules_find(caller);
    if (!module)
        return;
    struct exports exports = exports_of(module);
    for (const struct own_heap *heap = own_heaps; heap < own_heaps + OWN_HEAPS_COUNT; heap++) {
        uintptr_t none = 0;
        if (!heap->functions && exports_find(&exports, heap->export).address &&
            atomic_compare_exchange_strong(&runtime_start, &none, module->header))
            runtime_size = module->end - module->header;
    }
}

bool own_heaps_has(uintptr_t caller) {
    uintptr_t size = runtime_size; // which is set last
    return caller - runtime_start < size;
}
