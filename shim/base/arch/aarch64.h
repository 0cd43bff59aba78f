#pragma once

#define ARCH_AUDIT 0xc00000b7U // how seccomp names this processor
#define ARCH_HAS_LINK_REGISTER 1
#define ARCH_INSTRUCTION_ALIGNMENT 4

// System calls that older headers lack.
enum { ARCH_SYS_SECCOMP = 277, ARCH_SYS_GETRANDOM = 278 };
enum { ARCH_SYS_EXECVEAT = 281 };

// AT_RSEQ_FEATURE_SIZE, which Linux 6.3 added to the auxiliary vector.
enum { ARCH_RECENT_KERNEL_ENTRY = 27 };

// Tells unwinders that the function that it is written in has no caller.
#define ARCH_OUTERMOST_FRAME() __asm__ volatile(".cfi_undefined 30" ::: "memory")

// DWARF's register numbers, which are also libunwind's.
enum { ARCH_DWARF_IP = 32, ARCH_DWARF_SECOND_ARGUMENT = 1 };
enum { ARCH_DWARF_FP = 29, ARCH_DWARF_SP = 31, ARCH_DWARF_LINK = 30, ARCH_DWARF_COUNT = 31 };

// What arch_switch leaves on a stack, in words, and which of them it returns through.
enum { ARCH_SWITCH_WORDS = 20, ARCH_SWITCH_RETURN = 1 };

// A handler returns to `mov x8, #SYS_rt_sigreturn; svc #0`, with the context above a siginfo_t.
#define ARCH_SIGRETURN_CODE UINT64_C(0xd4000001d2801168)
enum { ARCH_SIGRETURN_CONTEXT = 128 };

#define ARCH_LOAD_1 "ldrb %w0, [%2]"
#define ARCH_LOAD_2 "ldrh %w0, [%2]"
#define ARCH_LOAD_4 "ldr %w0, [%2]"
#define ARCH_LOAD_8 "ldr %0, [%2]"
#define ARCH_LOAD_FAILURE "mov %w0, #1; strb %w0, %1; mov %0, #0; b 2b"
#define ARCH_MEMORY "+Q"

// `hint #34` lets an indirect call land here under branch protection.
#define ARCH_JUMP_THROUGH(chooser)                                                                 \
    "hint #34; stp x29, x30, [sp, #-80]!\n"                                                        \
    ".cfi_def_cfa_offset 80; .cfi_offset x29, -80; .cfi_offset x30, -72\n"                         \
    "stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]; str x6, [sp, #64]\n"     \
    "bl " chooser "; mov x16, x0\n"                                                                \
    "ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]; ldr x6, [sp, #64]\n"     \
    "ldp x29, x30, [sp], #80; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30\n"         \
    "br x16"

SIGNAL_SAFE static inline long arch_syscall(long number, long a, long b, long c, long d, long e,
                                            long f) {
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

SIGNAL_SAFE static inline char *arch_thread_pointer(void) {
    char *pointer;
    __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
    return pointer;
}

// Nothing is needed: the guards of the stack protector and of setjmp are global variables.
SIGNAL_SAFE static inline void arch_prepare_thread(void *thread_pointer) {
    (void)thread_pointer;
}

SIGNAL_SAFE static ALWAYS_INLINE struct registers arch_registers_here(void) {
    struct registers here = {0};
    // Clobbering the link register makes the function save it, where its unwind entry will find it.
    __asm__ volatile("mov %0, x29; mov %1, sp; adr %2, ."
                     : "=r"(here.fp), "=r"(here.sp), "=r"(here.ip)
                     :
                     : "x30");
    return here;
}

SIGNAL_SAFE static ALWAYS_INLINE struct registers arch_registers_at_entry(void) {
    const uintptr_t *record = __builtin_frame_address(0);
#ifdef __clang__
    uintptr_t sp = (uintptr_t)__builtin_sponentry();
#else
    uintptr_t sp = (uintptr_t)__builtin_dwarf_cfa();
#endif
    return (struct registers){.sp = sp, .fp = record[0], .link = record[1]};
}

SIGNAL_SAFE static inline struct registers arch_registers_of(const ucontext_t *context) {
    const mcontext_t *saved = &context->uc_mcontext;
    return (struct registers){saved->pc, saved->sp, saved->regs[ARCH_DWARF_FP],
                              saved->regs[ARCH_DWARF_LINK]};
}

// The stack pointer and the instruction pointer follow the other registers.
SIGNAL_SAFE static inline size_t arch_register_offset(int number) {
    return offsetof(ucontext_t, uc_mcontext.regs) + (size_t)number * sizeof(uintptr_t);
}

// Nothing in the context tells.
SIGNAL_SAFE static inline bool arch_will_fault_again(const ucontext_t *context,
                                                     const siginfo_t *information) {
    (void)context, (void)information;
    return false;
}

// A saved return address, without the signature that pointer authentication puts in its top bits.
SIGNAL_SAFE static inline uintptr_t arch_code_address(uintptr_t saved) {
    return saved & ((UINT64_C(1) << 48) - 1);
}

// Where a direct call went, given the eight bytes before its return address; 0 if it was not one.
SIGNAL_SAFE static inline uintptr_t arch_call_target(uintptr_t return_address, uint64_t code) {
    enum { BRANCH_WITH_LINK = 0x25 };
    int32_t offset = (int32_t)(code >> 32 << 6) >> 4;
    return code >> 58 == BRANCH_WITH_LINK ? return_address - 4 + offset : 0;
}
