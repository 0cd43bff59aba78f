// Every system call that we make after load, ourselves or through libc. A test runs the library
// under a filter that kills on any other.
#pragma once

#include "shim/base/arch.h"

// Newer than some of the headers that we build with, and the same on every processor.
enum { CALL_CLONE3 = 435, CALL_CLOSE_RANGE = 436, CALL_FACCESSAT2 = 439 };

// clang-format off
// Without these we could not keep out of the host's way.
static const short calls_needed[] = {
    SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_getpid, SYS_gettid, SYS_futex,
    SYS_tgkill, SYS_exit, SYS_ppoll, SYS_clock_gettime, SYS_sigaltstack, SYS_close,
    SYS_set_robust_list, ARCH_SYS_RSEQ,
};

// These may fail.
static const short calls_used[] = {
    SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_prctl,
    SYS_timer_create, SYS_timer_settime, SYS_timer_delete, SYS_rt_sigpending, SYS_rt_sigtimedwait,
    SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_signalfd4, SYS_prlimit64, SYS_capget,
    SYS_openat, SYS_read, SYS_pread64, SYS_write, SYS_fstat, SYS_newfstatat, SYS_readlinkat,
    SYS_getcwd, SYS_getdents64, SYS_fcntl, SYS_socket, SYS_bind, SYS_listen, SYS_accept4,
    SYS_connect, SYS_getsockname, SYS_getsockopt, SYS_setsockopt, SYS_sendto, SYS_recvfrom,
    SYS_sendmsg, SYS_recvmsg, SYS_shutdown, SYS_clone, SYS_unshare, SYS_pipe2, SYS_renameat,
    SYS_unlinkat, SYS_getpeername, SYS_faccessat, SYS_getppid, SYS_geteuid, ARCH_SYS_GETRANDOM,
    SYS_mkdirat, CALL_CLONE3, CALL_CLOSE_RANGE, CALL_FACCESSAT2,
#ifdef SYS_access
    // libc prefers these where the processor has them.
    SYS_access, SYS_readlink, SYS_open, SYS_stat, SYS_lstat,
#endif
};
// clang-format on
