// Signal masks as the kernel has them: 64 bits.
#pragma once

#include "shim/base/arch.h"

#include <signal.h>
#include <string.h>

SIGNAL_SAFE static inline uint64_t bit_of(int number) {
    return UINT64_C(1) << (number - 1);
}

SIGNAL_SAFE static inline uint64_t bits_of(const sigset_t *set) {
    uint64_t bits;
    memcpy(&bits, set, sizeof bits);
    return bits;
}

SIGNAL_SAFE static inline void set_bits(sigset_t *set, uint64_t bits) {
    memcpy(set, &bits, sizeof bits);
}

SIGNAL_SAFE static inline uint64_t change_real_mask(int how, uint64_t bits) {
    uint64_t old = 0;
    KERNEL(rt_sigprocmask, how, &bits, &old, sizeof bits);
    return old;
}
