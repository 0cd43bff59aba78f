// liburing's waits. It makes its system calls in assembly, where no other hook sees them.
#include "shim/hooks/hook.h"
#include "shim/profiles/ring_wait.h"

#include <dlfcn.h>

// These exports are withdrawn at load if there is no liburing. A library that an earlier
// constructor has opened may have bound to them by then, and has the function among its own
// dependencies.
static COLD void *find_for(const void *caller, const char *name) {
    Dl_info place;
    void *library =
        dladdr(caller, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    return library ? dlsym(library, name) : NULL;
}

// None has more than six arguments, and each of those is an integer or a pointer.
#define RING_WAIT(name)                                                                            \
    HOOK_IN(REAL_RING, int, name, (long a, long b, long c, long d, long e, long f)) {              \
        if (unlikely(!REAL(name)) &&                                                               \
            !(real_##name.address = find_for(__builtin_return_address(0), #name)))                 \
            return -ENOSYS;                                                                        \
        RING_WAIT_IN(name, (a, b, c, d, e, f))                                                     \
    }

// clang-format off
RING_WAIT(__io_uring_get_cqe)
RING_WAIT(io_uring_enter)
RING_WAIT(io_uring_enter2)
RING_WAIT(io_uring_submit_and_wait)
RING_WAIT(io_uring_submit_and_wait_min_timeout)
RING_WAIT(io_uring_submit_and_wait_reg)
RING_WAIT(io_uring_submit_and_wait_timeout)
RING_WAIT(io_uring_wait_cqe_timeout)
RING_WAIT(io_uring_wait_cqes)
RING_WAIT(io_uring_wait_cqes_min_timeout)
