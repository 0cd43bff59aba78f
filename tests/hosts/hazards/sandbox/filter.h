// A seccomp filter that gives one answer to the listed system calls and another to the rest.

#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#include "tests/hosts/hazards/hazard.h"

static inline struct sock_fprog *filter_build(const int *calls, int count, uint32_t listed,
                                              uint32_t others) {
    static struct sock_filter code[512];
    static struct sock_fprog program = {0, code};
    struct sock_filter *next = code;
    *next++ =
        (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    for (int index = 0; index < count; index++) {
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[index], 0, 1);
        *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
    }
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
    program.len = next - code;
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    return &program;
}
