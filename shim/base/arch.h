// Everything that differs between processors. Each file in arch/ defines:
//
//   arch_syscall          a system call that returns -errno, and is no cancellation point
//   arch_registers_here   the registers of the function that it is written in
//   arch_registers_at_entry  the same as of its first instruction, without `ip`
//   arch_registers_of     the registers that a signal interrupted
//   arch_register_offset  where a ucontext_t has a register, given its number in DWARF
//   arch_will_fault_again true if returning from a handler retries an instruction that faulted
//   arch_thread_pointer   the address from which this thread's thread-local storage is found
//   arch_prepare_thread   writes what compiled code expects to find at a new thread pointer
//   ARCH_LOAD_...         the instructions of arch_load
//   ARCH_JUMP_THROUGH     the instructions of ARCH_DISPATCH
//   ARCH_...              what the unwinder needs to know about frames
#pragma once

#include "shim/base/context.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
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

// As KERNEL, but a failure gives -1 and sets errno. The server thread uses it in place of each libc
// function that we hook, since a hook may lead into another preloaded library.
#define KERNEL_ERRNO(...) arch_set_errno(KERNEL_PADDED(SYS_##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0))

SIGNAL_SAFE static inline long arch_set_errno(long result) {
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

// On both processors, DWARF's register 0 has a system call's result.
enum { ARCH_DWARF_RESULT = 0 };

SIGNAL_SAFE static inline uintptr_t *arch_register_in(const ucontext_t *context, int number) {
    return (uintptr_t *)((uintptr_t)context + arch_register_offset(number));
}

// Loads 1, 2, 4 or 8 bytes. The section `recoveries` lists the load with the code to resume at if
// it faults, which gives 0 and sets `has_failed`. Only process/peek.h may use it.
// NOLINTBEGIN(readability-non-const-parameter): the assembly writes through it.
SIGNAL_SAFE static ALWAYS_INLINE uint64_t arch_load(uintptr_t address, size_t size,
                                                    bool *has_failed) {
#define ARCH_RECOVERABLE(load)                                                                     \
    __asm__ volatile("1: " load "\n2: .pushsection .text.recoveries, \"ax\"\n"                     \
                     "3: " ARCH_LOAD_FAILURE "\n.popsection\n"                                     \
                     ".pushsection recoveries, \"a\"; .balign 4; .long 1b - ., 3b - .\n"           \
                     ".popsection"                                                                 \
                     : "=&r"(value), ARCH_MEMORY(*has_failed)                                      \
                     : "r"(address))
    uint64_t value;
    if (size == 1)
        ARCH_RECOVERABLE(ARCH_LOAD_1);
    else if (size == 2)
        ARCH_RECOVERABLE(ARCH_LOAD_2);
    else if (size == 4)
        ARCH_RECOVERABLE(ARCH_LOAD_4);
    else
        ARCH_RECOVERABLE(ARCH_LOAD_8);
    return value;
}
// NOLINTEND(readability-non-const-parameter)

// Defines the function `name`. It calls the hidden function `chooser` with its first six arguments,
// and then jumps to the function that `chooser` returns, with its arguments and its caller's return
// address in place. No compiler promises that of a tail call.
#define ARCH_DISPATCH(name, chooser)                                                               \
    __asm__(".pushsection .text; .balign 16; .globl " #name "; .type " #name ", %function\n" #name \
            ": .cfi_startproc\n" ARCH_JUMP_THROUGH(#chooser) "\n.cfi_endproc\n"                    \
                                                             ".size " #name ", . - " #name         \
                                                             "; .popsection")

// Calls `function(argument)` on the stack that ends at `top`, and comes back.
SIGNAL_SAFE void arch_call_on_stack(void *argument, void (*function)(void *), void *top);

// The system call clone, which gives the new thread's id or -errno. That thread calls `function` on
// the stack that ends at `top`, and then exits. `id` is both the parent's word and the child's.
SIGNAL_SAFE long arch_clone(unsigned long flags, void *top, _Atomic int *id, void *thread_pointer,
                            void (*function)(void));

// Suspends this line of execution, leaving its stack pointer in `from`, and resumes `to`.
SERVER_ONLY void arch_switch(void **from, void *to);
