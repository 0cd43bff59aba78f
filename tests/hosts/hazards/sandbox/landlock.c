// Enters a Landlock domain in which no file may be opened. Where the kernel has no Landlock, the
// refusals must be the same under the shim.

#include <sys/prctl.h>

#include "tests/hosts/hazards/hazard.h"

// The kernel's, which older headers lack.
enum { CREATE_RULESET = 444, RESTRICT_SELF = 446 };
enum { WRITE_FILE = 1 << 1, READ_FILE = 1 << 2, READ_DIRECTORY = 1 << 3 };

static void *work_a_while(void *unused) {
    hazard_work_a_while();
    return unused;
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    uint64_t handled = WRITE_FILE | READ_FILE | READ_DIRECTORY;
    long ruleset = syscall(CREATE_RULESET, &handled, sizeof handled, 0);
    hazard_report("create ruleset", ruleset);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    long restricted = syscall(RESTRICT_SELF, ruleset, 0);
    hazard_report("restrict self", restricted);
    int file = open(arguments[0], O_RDONLY);
    CHECK(restricted == 0 ? file < 0 && errno == EACCES : file >= 0);
    hazard_say("next descriptor: %d", dup(STDIN_FILENO));

    hazard_join(hazard_spawn(work_a_while, NULL));
    pid_t child = fork();
    if (child == 0)
        _exit(work_a_while(NULL) == NULL ? 7 : 1);
    CHECK(hazard_wait(child) == W_EXITCODE(7, 0));
    return hazard_work_to_the_end();
}
