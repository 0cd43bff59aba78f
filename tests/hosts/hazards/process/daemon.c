// Cuts its ties to where it started. It keeps stdin and stdout, for the test's sake.

#include <sys/stat.h>

#include "tests/hosts/hazards/hazard.h"

static void continue_in_a_child(void) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0)
        exit(0);
}

// Clobbering argv and environ is how servers set their title.
static void overwrite_arguments(char **arguments) {
    for (char **entry = environ; *entry; entry++)
        memset(*entry, 'x', strlen(*entry));
    memset(arguments[0], 'x', strlen(arguments[0]));
    CHECK(clearenv() == 0);
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    CHECK(close(STDERR_FILENO) == 0);
    if (!hazard_is("closed_stderr"))
        CHECK(open("data", O_RDWR | O_CREAT | O_TRUNC, 0600) == STDERR_FILENO);
    if (hazard_is("chroot")) {
        mkdir("empty", 0755);
        hazard_report("chroot", chroot("empty"));
    } else {
        continue_in_a_child();
        CHECK(setsid() > 0);
        continue_in_a_child();
        overwrite_arguments(arguments);
    }
    CHECK(chdir("/") == 0);
    hazard_repeat(hazard_work);
    if (hazard_is("closed_stderr"))
        FAILS_WITH(fcntl(STDERR_FILENO, F_GETFD), EBADF);
    else
        CHECK(lseek(STDERR_FILENO, 0, SEEK_END) == 0);
    return hazard_end();
}
