// Makes calls that the kernel refuses to a process with a second thread.

#include <sched.h>

#include "tests/hosts/hazards/hazard.h"

static void join_namespace_of_a_child(void) {
    int created[2], lifeline[2];
    char byte, path[64];
    CHECK(pipe(created) == 0 && pipe(lifeline) == 0);
    pid_t child = fork();
    if (child == 0) {
        hazard_report("child's unshare", unshare(CLONE_NEWUSER));
        _exit(close(created[1]) || close(lifeline[1]) || read(lifeline[0], &byte, 1));
    }
    CHECK(close(created[1]) == 0 && read(created[0], &byte, 1) == 0);
    hazard_report("setns mount", setns(open("/proc/self/ns/mnt", O_RDONLY), CLONE_NEWNS));
    snprintf(path, sizeof path, "/proc/%d/ns/user", child);
    hazard_report("setns user", setns(open(path, O_RDONLY), 0));
    CHECK(close(lifeline[1]) == 0 && hazard_wait(child) == 0);
}

// After this the process can start no thread, and its next child is an init.
static void start_an_init(void) {
    // The kernel refuses a user namespace in a chroot.
    bool has_user = unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0;
    hazard_report("unshare", has_user ? 0 : unshare(CLONE_NEWUTS | CLONE_NEWPID));
    pid_t child = fork();
    if (child == 0) {
        hazard_work_a_while();
        _exit(getpid() == 1);
    }
    hazard_say("child: %d", hazard_wait(child));
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    if (hazard_is("setns")) {
        join_namespace_of_a_child();
    } else if (hazard_is("pid")) {
        start_an_init();
    } else if (hazard_is("network")) {
        hazard_report("unshare", unshare(CLONE_NEWUSER | CLONE_NEWNET));
    } else {
        // This flag changes nothing, but fails unless every other thread is entirely gone.
        for (int round = 0; round < 30; round++) {
            hazard_report("unshare",
                          round % 2 ? unshare(CLONE_VM) : syscall(SYS_unshare, CLONE_VM));
            hazard_work();
        }
        hazard_report("unshare", unshare(CLONE_NEWUSER));
    }
    return hazard_work_to_the_end();
}
