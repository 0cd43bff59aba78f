// Has a clock_gettime of its own, as a test or libfaketime does: one that stands still, or one that
// takes a lock. With that, it can also do without the processor's counter.
// build: -rdynamic

#include <sys/prctl.h>

#include "tests/hosts/hazards/hazard.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool takes_lock;

int clock_gettime(clockid_t clock, struct timespec *time) {
    (void)clock;
    if (takes_lock)
        CHECK(pthread_mutex_lock(&lock) == 0 && pthread_mutex_unlock(&lock) == 0);
    *time = (struct timespec){1000, 0};
    return 0;
}

static void contend(void) {
    CHECK(hazard_deadline(CLOCK_MONOTONIC, 0).tv_sec == 1000);
    CHECK(pthread_mutex_lock(&lock) == 0);
    hazard_compute(100);
    CHECK(pthread_mutex_unlock(&lock) == 0);
    hazard_work();
}

int main(int count, char **arguments) {
    hazard_arguments = arguments;
    takes_lock = hazard_is("locked");
    hazard_begin(count, arguments);
    if (hazard_is("no_counter"))
        hazard_report("prctl", prctl(PR_SET_TSC, PR_TSC_SIGSEGV));
    hazard_repeat_beside(contend, contend, contend);
    return hazard_end();
}
