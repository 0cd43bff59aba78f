// Ending the process, and loading code.
#include "shim/base/caveats.h"
#include "shim/base/local.h"
#include "shim/hooks/hook.h"
#include "shim/hooks/lock.h"
#include "shim/process/gate.h"
#include "shim/process/loader.h"
#include "shim/process/signals/fatal_signals.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/memory/linked/linked.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

HOOK(void, _exit, (int status)) {
    server_jobs_finish_alone();
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status) {
    _exit(status);
}

// Under its own name it would be declared never to return, and so would call and not jump.
EXPORT void hooked_abort(void) __asm__("abort");
REAL_FUNCTION_AS(hooked_abort, "abort", REAL_LIBC, NULL);
void hooked_abort(void) {
    fatal_signals_before_abort();
    REAL(hooked_abort)();
}

HOOK(int, dlclose, (void *handle)) {
    gate_close(GATE_UNLOAD);
    loader_note_unload(handle);
    int result = REAL(dlclose)(handle);
    loader_note_unload(handle);
    gate_open(GATE_UNLOAD);
    return result;
}

// The loader finds the calling library by the return address, for $ORIGIN and the like. So these
// two hooks jump to the real function, and leave that address as it is.
REAL_FUNCTION(dlopen, REAL_LIBC, NULL);
ARCH_DISPATCH(dlopen, choose_dlopen);
__attribute__((used)) void *choose_dlopen(const char *path, int flags);
void *choose_dlopen(const char *path, int flags) {
    enum { DEEPBIND = 8 }; // which only glibc has
    linked_before_dlopen();
    if (path && flags & DEEPBIND)
        caveats_add(CAVEAT_HEAP, "The program has loaded a library with RTLD_DEEPBIND, which calls "
                                 "the allocator directly. The heap profile does not see its "
                                 "allocations, and what it frees may look like a leak.");
    return real_get(&real_dlopen);
}

// NOLINTNEXTLINE(readability-redundant-declaration): musl has none.
void *dlmopen(long space, const char *path, int flags);
REAL_FUNCTION(dlmopen, REAL_LIBC, NULL);
ARCH_DISPATCH(dlmopen, choose_dlmopen);
__attribute__((used)) void *choose_dlmopen(long space);
void *choose_dlmopen(long space) {
    if (space != 0 && !local.in_shim) {
        lock_expect_second_libc();
        caveats_add(CAVEAT_HEAP,
                    "The program has called dlmopen. Libraries in another namespace have an "
                    "allocator of their own, so the heap profile does not see their allocations.");
    }
    return real_get(&real_dlmopen);
}

// With glibc, a library's _init calls this if it is defined, for gprof. That is after the library
// has been relocated, and before its constructors.
EXPORT void __gmon_start__(void);
EXPORT void __gmon_start__(void) {
    linked_add(__builtin_return_address(0));
}

// gcc's AddressSanitizer refuses to start behind a preloaded library, for fear that it hides the
// sanitizer's own hooks. Ours forward to them.
EXPORT const char *__asan_default_options(void);
EXPORT const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
