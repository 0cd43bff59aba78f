// Is sent SIGBUS at every moment of a sample, and handles it on the signal stack. Each sample is at
// a new address, so its unwind rule has to be decoded.

#include "tests/hosts/hazards/hazard.h"

enum { SIGNALS = 20000, GAP_NANOSECONDS = 20000 };

static timer_t timer;
static int handled;

static void send_next(int number) {
    (void)number;
    if (ADD(handled, 1) < SIGNALS)
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = GAP_NANOSECONDS}, NULL);
}

FRAME static void run_through_much_code(void) {
    __asm__ volatile(".rept 500000\nnop\n.endr");
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    hazard_handle(SIGBUS, send_next, SA_ONSTACK);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGBUS};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    send_next(0);
    while (LOAD(handled) < SIGNALS)
        run_through_much_code();
    return hazard_work_to_the_end();
}
