#pragma once

#define ARCH_AUDIT 0xc000003eU // how seccomp names this processor
#define ARCH_HAS_LINK_REGISTER 0
#define ARCH_INSTRUCTION_ALIGNMENT 1

// System calls that older headers lack.
enum { ARCH_SYS_SECCOMP = 317, ARCH_SYS_GETRANDOM = 318 };
enum { ARCH_SYS_EXECVEAT = 322 };

// AT_MINSIGSTKSZ, which Linux 5.14 added to the auxiliary vector.
enum { ARCH_RECENT_KERNEL_ENTRY = 51 };

// Tells unwinders that the function that it is written in has no caller.
#define ARCH_OUTERMOST_FRAME() __asm__ volatile(".cfi_undefined 16" ::: "memory")

// DWARF's register numbers, which are also libunwind's.
enum { ARCH_DWARF_IP = 16, ARCH_DWARF_SECOND_ARGUMENT = 4 };
enum { ARCH_DWARF_FP = 6, ARCH_DWARF_SP = 7, ARCH_DWARF_LINK = -1, ARCH_DWARF_COUNT = 17 };

// What arch_switch leaves on a stack, in words, and which of them it returns through. One more word
// stands for the return address of a function that never returns.
enum { ARCH_SWITCH_WORDS = 8, ARCH_SWITCH_RETURN = 6 };

// A handler returns to `mov $SYS_rt_sigreturn, %rax; syscall`, with the context on top of the
// stack.
#define ARCH_SIGRETURN_CODE UINT64_C(0x0f0000000fc0c748)
enum { ARCH_SIGRETURN_CONTEXT = 0 };

#define ARCH_LOAD_1 "movzbl (%2), %k0"
#define ARCH_LOAD_2 "movzwl (%2), %k0"
#define ARCH_LOAD_4 "movl (%2), %k0"
#define ARCH_LOAD_8 "movq (%2), %0"
#define ARCH_LOAD_FAILURE "movb $1, %1; xorl %k0, %k0; jmp 2b"
#define ARCH_MEMORY "+m"

#define ARCH_JUMP_THROUGH(chooser)                                                                 \
    ".irp saved, rax, rdi, rsi, rdx, rcx, r8, r9\n push %\\saved; .cfi_adjust_cfa_offset 8\n"      \
    ".endr\n call " chooser "; mov %rax, %r11\n"                                                   \
    ".irp saved, r9, r8, rcx, rdx, rsi, rdi, rax\n pop %\\saved; .cfi_adjust_cfa_offset -8\n"      \
    ".endr\n jmp *%r11"

SIGNAL_SAFE static inline long arch_syscall(long number, long a, long b, long c, long d, long e,
                                            long f) {
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

SIGNAL_SAFE static inline char *arch_thread_pointer(void) {
    char *pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

// The guards are the stack protector's and setjmp's. A glibc before 2.36 locks with atomic
// instructions only on a thread that is marked as one of several.
SIGNAL_SAFE static inline void arch_prepare_thread(void *thread_pointer) {
    enum { SELF = 0, SELF_AGAIN = 2, IS_ONE_OF_SEVERAL = 3, STACK_GUARD = 5, POINTER_GUARD = 6 };
    uintptr_t *words = thread_pointer;
    const uintptr_t *ours = (const uintptr_t *)arch_thread_pointer();
    words[SELF] = words[SELF_AGAIN] = (uintptr_t)thread_pointer;
    words[IS_ONE_OF_SEVERAL] = true;
    words[STACK_GUARD] = ours[STACK_GUARD];
    words[POINTER_GUARD] = ours[POINTER_GUARD];
}

SIGNAL_SAFE static ALWAYS_INLINE struct registers arch_registers_here(void) {
    struct registers here = {0};
    // The frame pointer is read first, since it may be chosen to hold one of the others.
    __asm__ volatile("mov %%rbp, %0; mov %%rsp, %1; lea 0(%%rip), %2"
                     : "=r"(here.fp), "=r"(here.sp), "=r"(here.ip));
    return here;
}

SIGNAL_SAFE static ALWAYS_INLINE struct registers arch_registers_at_entry(void) {
    const uintptr_t *record = __builtin_frame_address(0);
    return (struct registers){.sp = (uintptr_t)&record[1], .fp = record[0]};
}

SIGNAL_SAFE static inline struct registers arch_registers_of(const ucontext_t *context) {
    const greg_t *saved = context->uc_mcontext.gregs;
    return (struct registers){
        .ip = (uintptr_t)saved[REG_RIP],
        .sp = (uintptr_t)saved[REG_RSP],
        .fp = (uintptr_t)saved[REG_RBP],
    };
}

SIGNAL_SAFE static inline size_t arch_register_offset(int number) {
    static const unsigned char indexes[ARCH_DWARF_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    return offsetof(ucontext_t, uc_mcontext.gregs) + indexes[number] * sizeof(greg_t);
}

// The processor sets the resume flag for a fault, and for no system call.
SIGNAL_SAFE static inline bool arch_will_fault_again(const ucontext_t *context,
                                                     const siginfo_t *information) {
    enum { RESUME_FLAG = 1 << 16, PROTECTION_FAULT = 13, PAGE_FAULT = 14 };
    const greg_t *saved = context->uc_mcontext.gregs;
    return (saved[REG_EFL] & RESUME_FLAG) &&
           (information->si_code == SI_KERNEL ? saved[REG_TRAPNO] == PROTECTION_FAULT
                                              : saved[REG_TRAPNO] == PAGE_FAULT &&
                                                    saved[REG_CR2] == (greg_t)information->si_addr);
}

// A saved return address, as an address.
SIGNAL_SAFE static inline uintptr_t arch_code_address(uintptr_t saved) {
    return saved;
}

// Where a direct call went, given the eight bytes before its return address; 0 if it was not one.
SIGNAL_SAFE static inline uintptr_t arch_call_target(uintptr_t return_address, uint64_t code) {
    enum { CALL_RELATIVE = 0xe8 };
    return (uint8_t)(code >> 24) == CALL_RELATIVE ? return_address + (int32_t)(code >> 32) : 0;
}
