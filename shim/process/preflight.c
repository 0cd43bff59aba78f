#include "shim/process/preflight.h"

#include "shim/base/config/settings.h"
#include "shim/process/signals/signal_bits.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

static const char *forbidden_calls[CALL_USES];
static bool is_incomplete;

bool preflight_has_filter(void) {
    long mode = KERNEL(prctl, PR_GET_SECCOMP);
    return mode != 0 && mode != -EINVAL; // EINVAL means a kernel without seccomp
}

// A filter that is older than faccessat2 forbids it, which matters only if libc makes that call.
static bool is_made_with_this_libc(const struct call *call) {
#ifdef __GLIBC__
    return call->number != SYS_faccessat2 || strverscmp(gnu_get_libc_version(), "2.33") >= 0;
#else
    (void)call;
    return true;
#endif
}

static bool needs_test(const struct call *call) {
    return call->use != CALL_UNTESTED && !arch_is_forbidden[call->number] &&
           is_made_with_this_libc(call);
}

static bool is_refusal(long result) {
    return result == -EPERM || result == -EACCES || result == -ENOSYS;
}

// Forbids the other calls of the same feature too: we must not create a timer that we can't delete.
static void forbid(const struct call *call) {
    forbidden_calls[call->use] = call->name;
    if (call->use == CALL_FOR_PATCHES)
        return;
    arch_is_forbidden[call->number] = true;
    for (size_t i = 0; call->use != CALL_OPTIONAL && i < COUNT_OF(calls_table); i++)
        if (calls_table[i].use == call->use)
            arch_is_forbidden[calls_table[i].number] = true;
}

// Runs in the child, and leaves `next` at the first forbidden call or at the end of the table.
// An error counts only for timers. For any other call, the code that meets the error reports it.
static void test_calls(volatile size_t *next) {
    KERNEL(prctl, PR_SET_DUMPABLE, 0); // so that being killed leaves no core file
    for (; *next < COUNT_OF(calls_table); ++*next) {
        const struct call *call = &calls_table[*next];
        const signed char *arguments = call->test_arguments;
        if (!needs_test(call))
            continue;
        long result = arch_syscall(call->number, arguments[0], arguments[1], arguments[2], 0, 0, 0);
        if (call->use == CALL_FOR_TIMERS && is_refusal(result))
            return;
    }
}

// The child has no exit signal, so there is no SIGCHLD and the host's wait can't find it. It has a
// copy of our memory, because before Linux 5.16 a fatal SIGSYS can kill all who share that.
static long test_in_child(volatile size_t *next) {
    long child = KERNEL(clone, CLONE_UNTRACED);
    if (child == 0) {
        test_calls(next);
        KERNEL(exit, 0);
    }
    while (child > 0 && KERNEL(wait4, child, NULL, __WALL, NULL) == -EINTR)
        ;
    return child;
}

bool preflight_forks_into_another_namespace(void) {
    static const char theirs[] = "/proc/self/ns/pid_for_children", ours[] = "/proc/self/ns/pid";
    struct stat children = {0}, own = {0};
    return KERNEL(newfstatat, AT_FDCWD, theirs, &children, AT_SYMLINK_NOFOLLOW) == 0 &&
           (KERNEL(newfstatat, AT_FDCWD, theirs, &children, 0) != 0 ||
            KERNEL(newfstatat, AT_FDCWD, ours, &own, 0) != 0 || children.st_ino != own.st_ino);
}

static bool test_every_call(volatile size_t *next) {
    while (*next < COUNT_OF(calls_table) && !forbidden_calls[CALL_FOR_EVERYTHING]) {
        long child = test_in_child(next);
        if (child < 0)
            return is_refusal(child); // a filter that refuses with an error does not kill
        if (*next < COUNT_OF(calls_table))
            forbid(&calls_table[(*next)++]);
    }
    return true;
}

static bool test_filter(void) {
    long next = KERNEL(mmap, NULL, sizeof(size_t), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (next < 0)
        return false;
    // No handler of the host's may run in the child.
    uint64_t mask = change_real_mask(SIG_BLOCK, UINT64_MAX);
    bool is_tested = test_every_call((volatile size_t *)next);
    change_real_mask(SIG_SETMASK, mask);
    KERNEL(munmap, next, sizeof(size_t));
    return is_tested;
}

static void forbid_all(enum call_use use) {
    for (size_t i = 0; i < COUNT_OF(calls_table); i++)
        if (calls_table[i].use == use)
            forbid(&calls_table[i]);
}

void preflight_run(void) {
    if (!preflight_has_filter())
        return;
    if (settings.perf != SETTINGS_ON)
        forbid_all(CALL_FOR_PERF);
    is_incomplete = preflight_forks_into_another_namespace() || !test_filter();
    if (is_incomplete) {
        forbid_all(CALL_FOR_TIMERS);
        forbid_all(CALL_FOR_PERF);
        forbid_all(CALL_FOR_PATCHES);
    }
}

const char *preflight_forbidden_call(enum call_use use) {
    return forbidden_calls[use];
}

bool preflight_is_complete(void) {
    return !is_incomplete;
}
