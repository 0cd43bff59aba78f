// Runs a command as a strict container runtime would. It is static, so the shim starts after it.
// build: -static -Wl,--gc-sections -ffunction-sections

#include "tests/hosts/hazards/sandbox/filter.h"

int main(int count, char **arguments) {
    CHECK(count > 1);
    static const int refused[] = {SYS_perf_event_open, SYS_ptrace, SYS_process_vm_readv,
                                  SYS_unshare, SYS_close_range};
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                filter_build(refused, COUNT(refused), SECCOMP_RET_ERRNO | EPERM,
                             SECCOMP_RET_ALLOW)) == 0);
    FAILS_WITH(syscall(SYS_unshare, 0), EPERM);
    execv(arguments[1], arguments + 1);
    CHECK(!"returned");
}
