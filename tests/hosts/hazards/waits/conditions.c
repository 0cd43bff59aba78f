// Passes a turn back and forth through a condition variable. glibc has two incompatible versions
// of these functions, and a hook that forwards to the other one loses wake-ups or crashes.

#include "tests/hosts/hazards/hazard.h"

#if defined OLD_VERSION && defined __x86_64__
#define BIND_OLD(name) __asm__(".symver " #name ", " #name "@GLIBC_2.2.5")
BIND_OLD(pthread_cond_init);
BIND_OLD(pthread_cond_destroy);
BIND_OLD(pthread_cond_wait);
BIND_OLD(pthread_cond_timedwait);
BIND_OLD(pthread_cond_signal);
BIND_OLD(pthread_cond_broadcast);
#define CLOCK CLOCK_REALTIME
#else
#define CLOCK CLOCK_MONOTONIC
#endif

enum { TURNS = 200 };

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t changed;
static uintptr_t turn;

static void *take_turns(void *player) {
    CHECK(pthread_mutex_lock(&lock) == 0);
    for (int round = 0; round < TURNS; round++) {
        while (turn % 2 != (uintptr_t)player)
            CHECK(pthread_cond_wait(&changed, &lock) == 0);
        turn++;
        CHECK((player ? pthread_cond_signal(&changed) : pthread_cond_broadcast(&changed)) == 0);
    }
    CHECK(pthread_mutex_unlock(&lock) == 0);
    return NULL;
}

static void time_out(void) {
    struct timespec deadline = hazard_deadline(CLOCK, 2000);
    CHECK(pthread_cond_timedwait(&changed, &lock, &deadline) == EPERM);
    CHECK(pthread_mutex_lock(&lock) == 0);
    CHECK(pthread_cond_timedwait(&changed, &lock, &(struct timespec){0, -1}) == EINVAL);
    int result;
    while ((result = pthread_cond_timedwait(&changed, &lock, &deadline)) == 0)
        continue;
    struct timespec now = hazard_deadline(CLOCK, 0);
    CHECK(result == ETIMEDOUT);
    CHECK(now.tv_sec > deadline.tv_sec || now.tv_nsec >= deadline.tv_nsec);
    CHECK(pthread_mutex_unlock(&lock) == 0);
}

static void play(void) {
    pthread_condattr_t attributes;
    CHECK(pthread_condattr_init(&attributes) == 0);
    CHECK(pthread_condattr_setclock(&attributes, CLOCK) == 0);
    CHECK(pthread_cond_init(&changed, &attributes) == 0);
    pthread_t other = hazard_spawn(take_turns, (void *)1);
    take_turns(NULL);
    hazard_join(other);
    time_out();
    CHECK(pthread_cond_destroy(&changed) == 0);
    hazard_work_a_while();
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    hazard_repeat(play);
    return hazard_end();
}
