// As a sandbox launcher in a container: process 1 clones a child that is also process 1.

#include <sched.h>

#include "tests/hosts/hazards/hazard.h"

static int confine(void *unused) {
    (void)unused;
    hazard_say("inner process %d", getpid());
    hazard_report("unshare", unshare(CLONE_NEWUTS));
    return 0;
}

static int clone_and_wait(int (*start)(void *), void *argument) {
    static char stack[256 << 10] __attribute__((aligned(16)));
    pid_t child = clone(start, stack + sizeof stack, CLONE_NEWPID | SIGCHLD, argument);
    int status = child < 0 ? 0 : hazard_wait(child);
    hazard_report("clone", child);
    return status;
}

static int start_again(void *program) {
    return execl(program, program, "outer", NULL);
}

int main(int count, char **arguments) {
    if (count > 1 && strcmp(arguments[1], "outer") == 0)
        return clone_and_wait(confine, NULL) != 0;
    hazard_begin(count, arguments);
    CHECK(clone_and_wait(start_again, arguments[0]) == 0);
    return hazard_work_to_the_end();
}
