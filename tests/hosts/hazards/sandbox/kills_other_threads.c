// Changes its ids under a filter that passes no hook, and that kills the shim's thread alone.

#include <grp.h>

#include "tests/hosts/hazards/sandbox/filter.h"

int main(void) {
    // A running server thread makes the first call, and a new one the second.
    const int calls[] = {SYS_ppoll, SYS_gettid};
    struct sock_fprog *program = filter_build(calls, 2, SECCOMP_RET_KILL, SECCOMP_RET_ALLOW);
    long (*unhooked)(long, ...) = dlsym(dlopen("libc.so.6", RTLD_LAZY), "syscall");
    CHECK(unhooked(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, program) == 0);
    // The first may still be repeated, by a thread that was already waiting in ppoll.
    CHECK(setgid(7) == 0 && setgid(9) == 0);
    CHECK(initgroups("nobody", 9) == 0);
    CHECK(setuid(9) == 0);
    return 0;
}
