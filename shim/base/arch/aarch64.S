#include <sys/syscall.h>

    .text

    .globl arch_call_on_stack
    .hidden arch_call_on_stack
    .type arch_call_on_stack, %function
arch_call_on_stack:
    .cfi_startproc
    stp x29, x30, [sp, #-16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
    mov sp, x2
    blr x1
    mov sp, x29
    ldp x29, x30, [sp], #16
    .cfi_def_cfa sp, 0
    ret
    .cfi_endproc
    .size arch_call_on_stack, . - arch_call_on_stack

    .globl arch_clone
    .hidden arch_clone
    .type arch_clone, %function
arch_clone:
    .cfi_startproc
    mov x5, x4
    mov x4, x2
    mov x8, #SYS_clone
    svc #0
    cbz x0, 1f
    ret
1:  .cfi_undefined x30
    mov x29, #0
    blr x5
    mov x0, #0
    mov x8, #SYS_exit
    svc #0
    .cfi_endproc
    .size arch_clone, . - arch_clone

    .macro each_saved_pair instruction
    \instruction x29, x30, [sp, #0]
    \instruction x19, x20, [sp, #16]
    \instruction x21, x22, [sp, #32]
    \instruction x23, x24, [sp, #48]
    \instruction x25, x26, [sp, #64]
    \instruction x27, x28, [sp, #80]
    \instruction d8, d9, [sp, #96]
    \instruction d10, d11, [sp, #112]
    \instruction d12, d13, [sp, #128]
    \instruction d14, d15, [sp, #144]
    .endm

    .globl arch_switch
    .hidden arch_switch
    .type arch_switch, %function
arch_switch:
    sub sp, sp, #160
    each_saved_pair stp
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    each_saved_pair ldp
    add sp, sp, #160
    ret
    .size arch_switch, . - arch_switch

    .section .note.GNU-stack, "", %progbits
