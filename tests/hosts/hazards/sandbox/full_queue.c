// Takes all that its limit on queued signals allows, and says how much that was:
// `full_queue timer_create|sigqueue|pthread_sigqueue [LIMIT]`. A LIMIT is set just beforehand.

#include <sys/resource.h>

#include "tests/hosts/hazards/hazard.h"

static bool take_one(void) {
    union sigval value = {0};
    timer_t timer;
    if (hazard_is("timer_create"))
        return timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0;
    if (hazard_is("sigqueue"))
        return sigqueue(getpid(), SIGRTMIN, value) == 0;
    return (errno = pthread_sigqueue(pthread_self(), SIGRTMIN, value)) == 0;
}

static void rest(void) {
    pause();
}

int main(int count, char **arguments) {
    // The limit is counted by user.
    CHECK(setuid(100000 + getpid()) == 0);
    hazard_mask_all(SIG_BLOCK);
    for (int index = 0; index < 5; index++)
        hazard_spawn(hazard_loop, (void *)rest);
    hazard_begin(count, arguments);
    rlim_t limit = count > 2 ? strtoul(arguments[2], NULL, 10) : 0;
    CHECK(!limit || setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){limit, limit}) == 0);
    int taken = 0;
    while (take_one())
        taken++;
    CHECK(errno == EAGAIN);
    hazard_say("took %d", taken);
    return hazard_work_to_the_end();
}
