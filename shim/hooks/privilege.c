// Calls that one more thread would break, or that would leave it with privileges that the host has
// given up. The server thread repeats a change of user or groups. For the rest it steps aside, and
// its successor inherits whatever the caller has become.
#include "shim/hooks/privilege.h"

#include "shim/base/clock.h"
#include "shim/hooks/hook.h"
#include "shim/process/threads/server_jobs.h"
#include "shim/process/threads/server_thread.h"
#include "shim/profiles/waits/fast_io.h"
#include "shim/sandbox/sandbox.h"

#include <grp.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ALONE_IF(condition, name, parameters, arguments)                                           \
    HOOK(int, name, parameters) {                                                                  \
        fast_io_before_confinement();                                                              \
        if (!(condition))                                                                          \
            return REAL(name) arguments;                                                           \
        server_thread_step_aside(true);                                                            \
        int result = REAL(name) arguments;                                                         \
        server_thread_come_back();                                                                 \
        return result;                                                                             \
    }

// The last arguments are the system call that libc makes, and its own arguments.
#define SET_IDS(name, parameters, arguments, system_call, ...)                                     \
    HOOK(int, name, parameters) {                                                                  \
        __auto_type next = REAL(name);                                                             \
        fast_io_before_confinement();                                                              \
        if (!server_thread_before_new_ids())                                                       \
            return next arguments;                                                                 \
        int result = next arguments;                                                               \
        struct server_thread_call call = {SYS_##system_call, {__VA_ARGS__}};                       \
        server_thread_after_new_ids(result == 0 ? &call : NULL);                                   \
        return result;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
SET_IDS(setuid, (uid_t id), (id), setuid, id)
SET_IDS(setgid, (gid_t id), (id), setgid, id)
SET_IDS(seteuid, (uid_t id), (id), setresuid, -1, id, -1)
SET_IDS(setegid, (gid_t id), (id), setresgid, -1, id, -1)
SET_IDS(setreuid, (uid_t real, uid_t effective), (real, effective), setreuid, real, effective)
SET_IDS(setregid, (gid_t real, gid_t effective), (real, effective), setregid, real, effective)
SET_IDS(setresuid, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved),
        setresuid, real, effective, saved)
SET_IDS(setresgid, (gid_t real, gid_t effective, gid_t saved), (real, effective, saved),
        setresgid, real, effective, saved)
SET_IDS(setgroups, (size_t count, const gid_t *groups), (count, groups),
        setgroups, (long)count, (long)groups)

ALONE_IF(true, initgroups, (const char *user, gid_t group), (user, group))
ALONE_IF(true, capset, (void *header, const void *sets), (header, sets))
ALONE_IF(privilege_moves_process(0), setns, (int file, int kind), (file, kind))
ALONE_IF(flags && privilege_moves_process(flags), unshare, (int flags), (flags))

// If the host has several threads, the call moves only one of them, and the server thread must not
// follow it and keep its namespace alive. After CLONE_NEWPID no thread can be started, so the
// server thread does not step aside for that flag alone.
bool privilege_moves_process(long flags) {
    // clang-format on
    return threads_expect(0) <= 1 &&
           (!flags || (flags & ~(long)(CLONE_FILES | CLONE_SYSVSEM | CLONE_NEWPID)));
}

void privilege_note_prctl(int option, int mode) {
    if (option == PR_SET_TSC && mode == PR_TSC_SIGSEGV)
        clock_avoid_counter();
    if (option == PR_SET_DUMPABLE && mode == 0)
        fast_io_before_confinement();
}

// Without a program, the call only asks whether filters exist.
bool privilege_prctl_installs_filter(int option, int mode, uintptr_t program) {
    return option == PR_SET_SECCOMP &&
           (mode == SECCOMP_STRICT_MODE || (mode == SECCOMP_FILTER_MODE && program));
}

HOOK(int, prctl, (int option, ...)) {
    va_list list;
    unsigned long values[4];
    va_start(list, option);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = va_arg(list, unsigned long);
    va_end(list);
    int mode = (int)values[0];
    privilege_note_prctl(option, mode);
    if (!privilege_prctl_installs_filter(option, mode, values[1]))
        return REAL(prctl)(option, values[0], values[1], values[2], values[3]);
    sandbox_before_filter(mode == SECCOMP_FILTER_MODE ? values[1] : 0);
    int result = REAL(prctl)(option, values[0], values[1], values[2], values[3]);
    sandbox_after_filter();
    return result;
}

HOOK(int, chroot, (const char *path)) {
    fast_io_before_confinement();
    server_jobs_ask(SERVER_JOB_BEFORE_CHROOT, clock_now() + SECOND);
    return REAL(chroot)(path);
}
