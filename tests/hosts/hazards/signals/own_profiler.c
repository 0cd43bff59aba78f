// Samples one of its threads as in-process profilers do: it sends SIGPROF, and waits for the
// handler to answer. A signal that merged with another would leave it waiting.

#include <semaphore.h>

#include "tests/hosts/hazards/hazard.h"

static sem_t answered;
static pthread_t worker;

static void answer(int number) {
    (void)number;
    sem_post(&answered);
    hazard_compute(20);
}

static void sample(void) {
    struct timespec limit = hazard_deadline(CLOCK_REALTIME, 20000000);
    CHECK(pthread_kill(worker, SIGPROF) == 0 && sem_timedwait(&answered, &limit) == 0);
}

int main(int count, char **arguments) {
    CHECK(sem_init(&answered, 0, 0) == 0);
    hazard_handle(SIGPROF, answer, SA_RESTART);
    hazard_begin(count, arguments);
    worker = hazard_spawn(hazard_loop, (void *)hazard_work);
    hazard_repeat(sample);
    return hazard_end();
}
