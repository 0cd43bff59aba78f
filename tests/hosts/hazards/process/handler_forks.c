// Has one thread, and forks from a handler that keeps interrupting malloc and free.

#include "tests/hosts/hazards/hazard.h"

static volatile sig_atomic_t reports;

static void report(int number) {
    (void)number;
    int saved = errno;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(hazard_wait(child) == 0);
    reports++;
    errno = saved;
}

static void allocate_until_reported(void) {
    int before = reports;
    ualarm(2000, 0);
    while (reports == before) {
        // Too large for the thread's cache, so it takes the heap's lock.
        void *block = malloc(5000);
        KEEP(block);
        free(block);
    }
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    hazard_handle(SIGALRM, report, SA_RESTART);
    hazard_repeat(allocate_until_reported);
    return hazard_end();
}
