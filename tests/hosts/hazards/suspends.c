// Blocks every signal, and takes each return from sigsuspend to mean that its handler has run.

#include "tests/hosts/hazards/hazard.h"

static volatile sig_atomic_t has_run;

static void note(int number) {
    has_run = number;
}

static void suspend(void) {
    sigset_t none;
    sigemptyset(&none);
    for (int round = 0; round < 500; round++) {
        has_run = 0;
        ualarm(20, 0);
        FAILS_WITH(sigsuspend(&none), EINTR);
        CHECK(has_run);
    }
    hazard_work_a_while();
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    hazard_handle(SIGALRM, note, 0);
    hazard_mask_all(SIG_BLOCK);
    hazard_repeat(suspend);
    return hazard_end();
}
