// Everything that differs between processors. Each file in arch/ defines:
//
//   arch_syscall          a system call that returns -errno, and is no cancellation point
//   arch_registers_here   the registers of the function that it is written in
//   arch_registers_of     the registers that a signal interrupted
//   ARCH_...              what the unwinder needs to know about frames
#pragma once

#include "shim/base/context.h"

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

// KERNEL(getpid), KERNEL(munmap, address, size): straight to the kernel, past every hook.
#define KERNEL(...) KERNEL_PADDED(SYS_##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_PADDED(number, a, b, c, d, e, f, ...)                                               \
    arch_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

// Calls `function(argument)` on the stack that ends at `top`, and comes back.
SIGNAL_SAFE void arch_call_on_stack(void *argument, void (*function)(void *), void *top);

// Suspends this line of execution, leaving its stack pointer in `from`, and resumes `to`.
SERVER_ONLY void arch_switch(void **from, void *to);
