// Signal masks and actions as the kernel has them. A mask is 64 bits.
#pragma once

#include "shim/base/arch.h"
#include "shim/base/libc.h"

#include <signal.h>
#include <string.h>

enum { SIGNAL_LAST = 64 };

typedef void signal_handler(int number, siginfo_t *information, void *context);

// SA_RESTORER, which libc adds to each action where the processor needs it.
enum { SIGNAL_HAS_RESTORER = 0x04000000 };

struct signal_kernel_action {
    void *handler;
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

SIGNAL_SAFE static inline bool signal_is_valid(int number) {
    return number >= 1 && number <= SIGNAL_LAST;
}

SIGNAL_SAFE static inline bool has_handler(const struct sigaction *action) {
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

SIGNAL_SAFE static inline uint64_t bit_of(int number) {
    return UINT64_C(1) << (number - 1);
}

// The signals that a read of memory can raise, and those that any instruction can.
#define SIGNAL_BAD_ADDRESS (bit_of(SIGSEGV) | bit_of(SIGBUS))
#define SIGNAL_FAULTS                                                                              \
    (SIGNAL_BAD_ADDRESS | bit_of(SIGFPE) | bit_of(SIGILL) | bit_of(SIGTRAP) | bit_of(SIGSYS))

// The signals that a program can't handle: two of the kernel's, and those that libc keeps.
#define SIGNAL_UNCATCHABLE                                                                         \
    (bit_of(SIGKILL) | bit_of(SIGSTOP) | (bit_of(LIBC_FIRST_RT) - bit_of(LIBC_PRIVATE_SIGNAL)))

// True if an instruction raised this signal, and false if it was sent.
SIGNAL_SAFE static inline bool signal_is_fault(int number, const siginfo_t *information) {
    return (bit_of(number) & SIGNAL_FAULTS) && information->si_code > 0;
}

SIGNAL_SAFE static inline uint64_t mask_after(int how, uint64_t before, uint64_t given) {
    return how == SIG_SETMASK ? given : how == SIG_BLOCK ? before | given : before & ~given;
}

SIGNAL_SAFE static inline uint64_t bits_of(const sigset_t *set) {
    uint64_t bits;
    memcpy(&bits, set, sizeof bits);
    return bits;
}

SIGNAL_SAFE static inline void set_bits(sigset_t *set, uint64_t bits) {
    memcpy(set, &bits, sizeof bits);
}

SIGNAL_SAFE static inline struct sigaction
signal_libc_action(const struct signal_kernel_action *given) {
    struct sigaction action = {.sa_sigaction = (signal_handler *)given->handler,
                               .sa_flags = (int)given->flags,
                               .sa_restorer = given->restorer};
    set_bits(&action.sa_mask, given->mask);
    return action;
}

// sigprocmask, bypassing libc and our hook. Returns the mask as it was.
SIGNAL_SAFE static inline uint64_t change_real_mask(int how, uint64_t bits) {
    uint64_t old = 0;
    KERNEL(rt_sigprocmask, how, &bits, &old, sizeof bits);
    return old;
}
