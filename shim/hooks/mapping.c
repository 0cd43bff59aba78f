// The calls that change a process's mappings.
#include "shim/base/real.h"
#include "shim/hooks/hook.h"
#include "shim/process/memory_lock.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/heap_count.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/runtimes/runtimes.h"

#include <stdarg.h>
#include <sys/mman.h>

// Newer than the oldest headers that we build with.
enum { REMAP_KEEPS_OLD = 4 };

#define CALLER ((uintptr_t)__builtin_return_address(0))

REAL_FUNCTION(mmap, REAL_LIBC, NULL);
REAL_FUNCTION(munmap, REAL_LIBC, NULL);
REAL_FUNCTION(mremap, REAL_LIBC, NULL);
REAL_FUNCTION(mprotect, REAL_LIBC, NULL);

static void *resize_block(runtime_resizer *resize, void *context, void *old, size_t size) {
    struct live_record detached = heap_detach(old);
    void *address = resize(context, old, size);
    if (detached.row)
        heap_end_resize(old, &detached, address != NULL);
    return address;
}

// A runtime wraps its allocator when that first maps memory, and reports to these from then on.
static const struct runtime_heap_recorder heap_recorder = {heap_draw,
                                                           heap_sample,
                                                           heap_forget,
                                                           heap_count_weigh,
                                                           resize_block,
                                                           heap_each,
                                                           heap_live_samples_of_size,
                                                           heap_sample_object,
                                                           heap_age_object,
                                                           heap_add_earlier_objects};

EXPORT void *mmap(void *wanted, size_t size, int protection, int flags, int file, off_t offset) {
    void *start = REAL(mmap)(wanted, size, protection, flags, file, offset);
    if (start == MAP_FAILED || !mappings_records(CALLER))
        return start;
    mappings_map((uintptr_t)start, size, protection, flags, CALLER);
    if (runtimes_note_mapping(CALLER, flags, &heap_recorder))
        mappings_add_allocator_call(CALLER);
    if (protection & PROT_EXEC)
        runtimes_note_code(CALLER, start, size);
    return start;
}

// The same function on every 64-bit system. Some versions of musl make the name a macro.
#undef mmap64
EXPORT __typeof__(mmap) mmap64 __attribute__((alias("mmap")));

EXPORT int munmap(void *start, size_t size) {
    uint64_t serial = mappings_serial();
    int result = REAL(munmap)(start, size);
    if (result == 0 && mappings_records(CALLER))
        mappings_unmap((uintptr_t)start, size, serial);
    return result;
}

EXPORT void *mremap(void *old_start, size_t old_size, size_t size, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    void *wanted = flags & (MREMAP_FIXED | REMAP_KEEPS_OLD) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);

    bool is_recorded = mappings_records(CALLER);
    if (is_recorded)
        mappings_before_remap((uintptr_t)old_start);
    uint64_t serial = mappings_serial();
    void *start = REAL(mremap)(old_start, old_size, size, flags, wanted);
    if (start != MAP_FAILED && is_recorded && mappings_records(CALLER)) {
        if (!(flags & REMAP_KEEPS_OLD))
            mappings_unmap((uintptr_t)old_start, old_size, serial);
        mappings_remap((uintptr_t)start, size, CALLER);
    }
    return start;
}

EXPORT int mprotect(void *start, size_t size, int protection) {
    int result = REAL(mprotect)(start, size, protection);
    if (result == 0 && mappings_records(CALLER))
        mappings_protect((uintptr_t)start, size, protection, CALLER);
    if (result == 0 && protection & PROT_EXEC)
        runtimes_note_code(CALLER, start, size);
    return result;
}

HOOK(int, mlockall, (int flags)) {
    return memory_lock_all(REAL(mlockall), flags);
}
