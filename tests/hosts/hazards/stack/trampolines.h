// Assembly that calls a function with whatever it likes in the frame pointer.

#pragma once

#include "tests/hosts/hazards/hazard.h"

// Each function is `void name(hazard_step step, void *frame_pointer)`.
#if defined __x86_64__
#define BODY                                                                                       \
    "push %rbp; mov %rsi, %rbp; mov $20000, %ecx; 1: dec %ecx; jnz 1b; call *%rdi; pop %rbp; ret"
#define FP "6"
#define RA "16"
#else
#define BODY                                                                                       \
    "stp x29, x30, [sp, -16]!; mov x29, x1; mov x2, 20000; 1: subs x2, x2, 1; b.ne 1b; blr x0; "   \
    "ldp x29, x30, [sp], 16; ret"
#define FP "29"
#define RA "30"
#endif

// On arm64 their addresses come from the GOT, where a local symbol loses its offset in the section.
#define DEFINE(name, before, after)                                                                \
    void name(hazard_step step, void *frame_pointer);                                              \
    __asm__(".pushsection .text; .globl " #name ", " #name "_end; .type " #name                    \
            ", %function; " #name ":" before BODY after "; .size " #name ", .-" #name "; " #name   \
            "_end: .popsection")
#define DEFINE_WITH(name, rules) DEFINE(name, ".cfi_startproc;" rules ";", "; .cfi_endproc")

DEFINE(no_rules, "", "");
DEFINE_WITH(trusts_frame_pointer,
            ".cfi_def_cfa " FP ", 16; .cfi_offset " FP ", -16; .cfi_offset " RA ", -8");

extern const char no_rules_end[];

typedef void (*trampoline)(hazard_step, void *);
