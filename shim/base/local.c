#include "shim/base/local.h"

#include "shim/base/clock.h"

#include <signal.h>

THREAD_LOCAL struct local local;

uint64_t local_random(void) {
    if (unlikely(local.random == 0))
        local.random = hash_word((uintptr_t)&local, (uint64_t)clock_now());
    local.random += HASH_GOLDEN;
    return hash_word(hash_word(0, local.random), local.random);
}

struct local_outside local_enter(void) {
    struct local_outside outside = {.in_shim = local.in_shim};
    if (!outside.in_shim) {
        uint64_t all = UINT64_MAX;
        KERNEL(rt_sigprocmask, SIG_BLOCK, &all, &outside.mask, sizeof all);
        local.in_shim = true;
    }
    return outside;
}

void local_leave(struct local_outside outside) {
    if (!outside.in_shim) {
        local.in_shim = false;
        KERNEL(rt_sigprocmask, SIG_SETMASK, &outside.mask, NULL, sizeof outside.mask);
    }
}
