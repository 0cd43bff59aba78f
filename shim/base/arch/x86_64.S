#include <sys/syscall.h>

    .text

    .globl arch_call_on_stack
    .hidden arch_call_on_stack
    .type arch_call_on_stack, @function
arch_call_on_stack:
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    mov %rdx, %rsp
    call *%rsi
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size arch_call_on_stack, . - arch_call_on_stack

    .globl arch_clone
    .hidden arch_clone
    .type arch_clone, @function
arch_clone:
    .cfi_startproc
    mov %r8, %r9
    mov %rcx, %r8
    mov %rdx, %r10
    mov $SYS_clone, %eax
    syscall
    test %rax, %rax
    jz 1f
    ret
1:  .cfi_undefined %rip
    xor %ebp, %ebp
    call *%r9
    xor %edi, %edi
    mov $SYS_exit, %eax
    syscall
    .cfi_endproc
    .size arch_clone, . - arch_clone

    .globl arch_switch
    .hidden arch_switch
    .type arch_switch, @function
arch_switch:
    .irp saved, rbp, rbx, r12, r13, r14, r15
    push %\saved
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp saved, r15, r14, r13, r12, rbx, rbp
    pop %\saved
    .endr
    ret
    .size arch_switch, . - arch_switch

    .section .note.GNU-stack, "", @progbits
