// Changes identity. glibc makes every thread follow, and aborts if one of them can't.

#include <glob.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "tests/hosts/hazards/hazard.h"

enum { NOBODY = 65534 };

static long set_capabilities(uint32_t wanted) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct data[2] = {{wanted, wanted, 0}};
    // libc has this function but no header for it.
    extern int capset(void *, const void *);
    return capset(&header, data);
}

// False if the thread has gone.
static bool read_identity(const char *path, char *identity, size_t size) {
    static const char *const fields[] = {"Uid:", "Gid:", "Groups:", "CapEff:", "CapPrm:"};
    FILE *status = fopen(path, "r");
    if (!status)
        return false;
    size_t length = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        for (int index = 0; index < COUNT(fields); index++)
            if (strncmp(line, fields[index], strlen(fields[index])) == 0)
                length += snprintf(identity + length, size - length, "%s", line);
    fclose(status);
    return length > 0;
}

// A thread that kept what the program gave up would undo the point of giving it up.
static void check_no_thread_kept_privileges(void) {
    char own[2048], other[2048];
    glob_t threads;
    CHECK(read_identity("/proc/thread-self/status", own, sizeof own));
    CHECK(glob("/proc/self/task/*/status", 0, NULL, &threads) == 0);
    for (size_t index = 0; index < threads.gl_pathc; index++)
        if (read_identity(threads.gl_pathv[index], other, sizeof other))
            CHECK(strcmp(own, other) == 0);
    globfree(&threads);
}

static void drop_as_setpriv_does(void) {
    hazard_report("keep capabilities", prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0));
    hazard_report("setresuid", setresuid(NOBODY, NOBODY, NOBODY));
    hazard_report("capset", set_capabilities(1 << CAP_SETGID | 1 << CAP_SETUID));
    hazard_report("setresgid", setresgid(NOBODY, NOBODY, NOBODY));
    hazard_report("setgroups", setgroups(0, NULL));
    hazard_report("capset", set_capabilities(0));
}

static void drop_as_daemons_do(void) {
    hazard_report("initgroups", initgroups("nobody", NOBODY));
    hazard_report("setgid", setgid(NOBODY));
    hazard_report("setuid", setuid(NOBODY));
    hazard_report("setuid back", setuid(0));
}

static void *switch_back_and_forth(void *unused) {
    uid_t own = geteuid();
    for (int round = 0; round < 20; round++) {
        hazard_report("seteuid", seteuid(NOBODY));
        hazard_work();
        hazard_report("seteuid back", seteuid(own));
    }
    return unused;
}

// As Python's ctypes does, which goes round any preloaded library.
static void drop_through_libc_itself(void) {
    int (*set_user)(uid_t) = hazard_find(hazard_open("libc.so.6", RTLD_LOCAL), "setuid");
    hazard_report("setuid", set_user(NOBODY));
}

// Changes user with room for only one more thread, and again with room for many.
static void change_at_the_thread_limit(void) {
    uid_t user = 100000 + getpid();
    struct rlimit limit;
    int ends[2];
    hazard_report("setuid", setuid(user));
    CHECK(getrlimit(RLIMIT_NPROC, &limit) == 0);
    CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){2, limit.rlim_max}) == 0);
    hazard_report("setuid at the limit", syscall(SYS_setuid, user));
    CHECK(setrlimit(RLIMIT_NPROC, &limit) == 0 && pipe(ends) == 0);
    hazard_report("setuid under the limit", syscall(SYS_setuid, user));
    CHECK(close(ends[1]) == 0 && poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 5000) == 1);
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    if (hazard_is("keeping_capabilities")) {
        drop_as_setpriv_does();
    } else if (hazard_is("capabilities_only")) {
        hazard_report("capset", set_capabilities(0));
    } else if (hazard_is("raw")) {
        hazard_report("setresuid", syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY));
    } else if (hazard_is("unhooked")) {
        drop_through_libc_itself();
    } else if (hazard_is("thread_limit")) {
        change_at_the_thread_limit();
    } else if (hazard_is("back_and_forth")) {
        hazard_spawn(hazard_loop, hazard_work);
        hazard_join(hazard_spawn(switch_back_and_forth, NULL));
    } else {
        drop_as_daemons_do();
    }
    hazard_repeat(hazard_work);
    check_no_thread_kept_privileges();
    return hazard_end();
}
