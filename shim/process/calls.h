// Every system call that we make: ourselves, through libc, or through libunwind and OpenSSL.
//
// docs/sandboxes.md publishes this list. tests/e2e/sandbox/test_filters.py runs the library under a
// filter that kills on any other call, and keeps the list inside systemd's @system-service.
#pragma once

#include "shim/base/arch.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

// What we give up if a filter that is in force at load forbids the call; see process/preflight.h.
enum call_use {
    CALL_UNTESTED, // nothing: the loader or the test itself makes it, or it can't be tried
    CALL_FOR_EVERYTHING,
    CALL_FOR_TIMERS,
    CALL_FOR_SOCKETS,
    CALL_FOR_HTTPS,
    CALL_FOR_FILES,
    CALL_FOR_PERF,    // outside @system-service, so under a filter it is tried only if asked for
    CALL_FOR_PATCHES, // only with these arguments
    CALL_OPTIONAL,    // only that call, which must always be made through KERNEL
    CALL_USES
};

// What a filter that the host installs later must do with the call; see sandbox/seccomp.h.
enum call_need {
    CALL_MUST_WORK, // or we could not keep out of the host's way
    CALL_MAY_FAIL,
    CALL_ONLY_AT_LOAD,
};

struct call {
    char name[20];
    short number;
    unsigned char use, need;
    signed char test_arguments[3]; // with which the call does nothing, and returns at once
};

// Most calls refuse a first argument of -1.
#define CALL(name, use, need) CALL_WITH(name, use, need, -1)
#define CALL_WITH(name, use, need, ...)                                                            \
    { #name, SYS_##name, use, need, {__VA_ARGS__ }, }

// clang-format off
static const struct call calls_table[] = {
    CALL(rt_sigreturn, CALL_UNTESTED, CALL_MUST_WORK),
    CALL(rt_sigprocmask, CALL_UNTESTED, CALL_MUST_WORK),
    CALL(getpid, CALL_UNTESTED, CALL_MUST_WORK),
    CALL(exit, CALL_UNTESTED, CALL_MUST_WORK),
    CALL(clock_gettime, CALL_UNTESTED, CALL_MUST_WORK),
    CALL(close, CALL_UNTESTED, CALL_MUST_WORK),
    CALL(restart_syscall, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(mmap, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(munmap, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(mprotect, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(madvise, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(prctl, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(prlimit64, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(clone, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(openat, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(read, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(write, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(fstat, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(newfstatat, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(getrlimit, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(membarrier, CALL_UNTESTED, CALL_ONLY_AT_LOAD),
    CALL(wait4, CALL_UNTESTED, CALL_ONLY_AT_LOAD),
    CALL(brk, CALL_UNTESTED, CALL_ONLY_AT_LOAD),
#ifdef SYS_access
    // Some libcs prefer these, where the processor has them.
    CALL(access, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(open, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(stat, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(lstat, CALL_UNTESTED, CALL_MAY_FAIL),
    CALL(readlink, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
#endif

    CALL(rt_sigaction, CALL_FOR_EVERYTHING, CALL_MUST_WORK),
    CALL(gettid, CALL_FOR_EVERYTHING, CALL_MUST_WORK),
    CALL(futex, CALL_FOR_EVERYTHING, CALL_MUST_WORK),
    CALL(tgkill, CALL_FOR_EVERYTHING, CALL_MUST_WORK),
    CALL_WITH(ppoll, CALL_FOR_EVERYTHING, CALL_MUST_WORK, -1, 1),
    CALL(rt_sigtimedwait, CALL_FOR_EVERYTHING, CALL_MUST_WORK),
    CALL(sigaltstack, CALL_FOR_EVERYTHING, CALL_MUST_WORK),
    CALL(mremap, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL(rt_sigpending, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL(rt_sigqueueinfo, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL(rt_tgsigqueueinfo, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL(signalfd4, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL(capget, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL(pread64, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL(readlinkat, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL(getcwd, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL(getdents64, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL_WITH(fcntl, CALL_FOR_EVERYTHING, CALL_MAY_FAIL, -1, F_GETFD),
    CALL(faccessat, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL(getppid, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),
    CALL(geteuid, CALL_FOR_EVERYTHING, CALL_MAY_FAIL),

    CALL(timer_create, CALL_FOR_TIMERS, CALL_MAY_FAIL),
    CALL(timer_settime, CALL_FOR_TIMERS, CALL_MAY_FAIL),
    CALL(timer_delete, CALL_FOR_TIMERS, CALL_MAY_FAIL),

    CALL_WITH(socket, CALL_FOR_SOCKETS, CALL_MAY_FAIL, AF_UNIX, SOCK_STREAM),
    CALL(bind, CALL_FOR_SOCKETS, CALL_MAY_FAIL),
    CALL(listen, CALL_FOR_SOCKETS, CALL_MAY_FAIL),
    CALL(accept4, CALL_FOR_SOCKETS, CALL_MAY_FAIL),
    CALL(connect, CALL_FOR_SOCKETS, CALL_MAY_FAIL),
    CALL(getsockname, CALL_FOR_SOCKETS, CALL_MAY_FAIL),
    CALL(getpeername, CALL_FOR_SOCKETS, CALL_MAY_FAIL),
    CALL_WITH(getsockopt, CALL_FOR_SOCKETS, CALL_MAY_FAIL, -1, SOL_SOCKET, SO_PEERCRED),
    CALL_WITH(setsockopt, CALL_FOR_SOCKETS, CALL_MAY_FAIL, -1, SOL_SOCKET, SO_REUSEADDR),
    CALL(sendto, CALL_FOR_SOCKETS, CALL_MAY_FAIL),
    CALL(recvfrom, CALL_FOR_SOCKETS, CALL_MAY_FAIL),
    CALL(sendmsg, CALL_FOR_SOCKETS, CALL_MAY_FAIL),
    CALL(recvmsg, CALL_FOR_SOCKETS, CALL_MAY_FAIL),
    CALL(shutdown, CALL_FOR_SOCKETS, CALL_MAY_FAIL),

    CALL(sysinfo, CALL_FOR_HTTPS, CALL_ONLY_AT_LOAD),
    CALL(lseek, CALL_FOR_HTTPS, CALL_ONLY_AT_LOAD),
    CALL_WITH(getrandom, CALL_FOR_HTTPS, CALL_MAY_FAIL, 0, 0, 1 /* GRND_NONBLOCK */),

    CALL(mkdirat, CALL_FOR_FILES, CALL_MAY_FAIL),
    CALL(renameat, CALL_FOR_FILES, CALL_MAY_FAIL),
    CALL(unlinkat, CALL_FOR_FILES, CALL_MAY_FAIL),
    CALL(faccessat2, CALL_FOR_FILES, CALL_MAY_FAIL),

    CALL(perf_event_open, CALL_FOR_PERF, CALL_MAY_FAIL),
    CALL(ioctl, CALL_FOR_PERF, CALL_MAY_FAIL),

    CALL_WITH(mprotect, CALL_FOR_PATCHES, CALL_ONLY_AT_LOAD, 0, 0, PROT_READ | PROT_WRITE | PROT_EXEC),

    CALL(clock_getres, CALL_OPTIONAL, CALL_MAY_FAIL),
    CALL(close_range, CALL_OPTIONAL, CALL_MAY_FAIL),
    CALL(getrusage, CALL_OPTIONAL, CALL_MAY_FAIL),
    CALL(setsid, CALL_OPTIONAL, CALL_ONLY_AT_LOAD),
    CALL(flock, CALL_OPTIONAL, CALL_MAY_FAIL),
    CALL(fgetxattr, CALL_OPTIONAL, CALL_MAY_FAIL),
    CALL(fsetxattr, CALL_OPTIONAL, CALL_MAY_FAIL),
    CALL_WITH(unshare, CALL_OPTIONAL, CALL_MAY_FAIL, 0),
    CALL_WITH(mlock, CALL_OPTIONAL, CALL_MAY_FAIL, 0, 0),
    CALL_WITH(munlock, CALL_OPTIONAL, CALL_MAY_FAIL, 0, 0),
};
// clang-format on
