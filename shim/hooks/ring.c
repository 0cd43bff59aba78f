// liburing's waits and submissions. It makes its system calls in assembly, where no other hook sees
// them.
#include "shim/hooks/hook.h"
#include "shim/profiles/cpu/unasked.h"
#include "shim/profiles/waits/ring_wait.h"
#include "shim/runtimes/exports.h"

// None has more than six arguments, and each of those is an integer or a pointer.
//
// These exports are withdrawn at load if there is no liburing in the global scope. A library that
// an earlier constructor has opened may have bound to them by then, and so may its own liburing.
#define RING_HOOK(name, body)                                                                      \
    HOOK_IN(REAL_RING, int, name, (long a, long b, long c, long d, long e, long f)) {              \
        if (unlikely(!REAL(name)) &&                                                               \
            !(real_##name.address = (void *)exports_find_anywhere(#name)))                         \
            return -ENOSYS;                                                                        \
        unasked_note_ring_requests();                                                              \
        body                                                                                       \
    }
#define RING_WAIT(name) RING_HOOK(name, RING_WAIT_IN(name, (a, b, c, d, e, f)))

// clang-format off
RING_HOOK(io_uring_submit, return REAL_AT_HAND(io_uring_submit)(a, b, c, d, e, f);)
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
