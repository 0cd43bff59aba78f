// Everything that differs between processors. Each file in arch/ defines:
//
//   arch_syscall          a system call that returns -errno, and is no cancellation point
//   arch_registers_here   the registers of the function that it is written in
//   arch_registers_of     the registers that a signal interrupted
//   ARCH_...              what the unwinder needs to know about frames
#pragma once

#include "shim/base/context.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <ucontext.h>

// Enough to unwind from. `link` is the return address, on processors that keep it in a register.
struct registers {
    uintptr_t ip, sp, fp, link;
};

#if defined(__x86_64__)
#include "shim/base/arch/x86_64.h"
#elif defined(__aarch64__)
#include "shim/base/arch/aarch64.h"
#else
#error "pprofshim supports x86-64 and arm64"
#endif

// Calls that are newer than some of the headers that we build with.
#ifndef SYS_getrandom
#define SYS_getrandom ARCH_SYS_GETRANDOM
#endif
#ifndef SYS_rseq
#define SYS_rseq ARCH_SYS_RSEQ
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_faccessat2
#define SYS_faccessat2 439
#endif

// True of Linux itself from 5.14 on x86-64 and from 6.3 on arm64, and so not of user-mode Linux or
// gVisor. Set by arch_start, at load.
extern bool arch_kernel_is_recent;
HOOK_SAFE void arch_start(void);

// The calls that a seccomp filter forbids, by number.
enum { ARCH_CALL_LIMIT = 512 };
extern bool arch_is_forbidden[ARCH_CALL_LIMIT] __attribute__((visibility("hidden")));

// KERNEL(getpid), KERNEL(munmap, address, size): straight to the kernel, past every hook. A
// forbidden call is not made, and gives -EPERM. Each call needs a row in process/calls.h.
#define KERNEL(...) KERNEL_PADDED(SYS_##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_PADDED(number, a, b, c, d, e, f, ...)                                               \
    arch_call_if_allowed(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

SIGNAL_SAFE static ALWAYS_INLINE long arch_call_if_allowed(long number, long a, long b, long c,
                                                           long d, long e, long f) {
    return unlikely(arch_is_forbidden[number]) ? -EPERM : arch_syscall(number, a, b, c, d, e, f);
}

// Calls `function(argument)` on the stack that ends at `top`, and comes back.
SIGNAL_SAFE void arch_call_on_stack(void *argument, void (*function)(void *), void *top);

// Suspends this line of execution, leaving its stack pointer in `from`, and resumes `to`.
SERVER_ONLY void arch_switch(void **from, void *to);
