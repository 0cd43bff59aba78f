// Does a given amount of one kind of work: `scale threads|stacks|gibibytes COUNT [busy]`.

#include <semaphore.h>

#include "tests/hosts/hazards/hazard.h"

static sem_t arrived, release;

FRAME static void *parked_thread(void *unused) {
    hazard_work();
    CHECK(sem_post(&arrived) == 0 && sem_wait(&release) == 0);
    return unused;
}

static void start_threads(long count) {
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, 1 << 17) == 0);
    CHECK(sem_init(&arrived, 0, 0) == 0 && sem_init(&release, 0, 0) == 0);
    for (long index = 0; index < count; index++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &attributes, parked_thread, NULL) == 0);
        CHECK(sem_wait(&arrived) == 0);
    }
}

// Each bit of `path` picks one of two functions, so every path is a stack of its own.
static void turn_left(long path), turn_right(long path);

__attribute__((always_inline)) static inline void follow(long path) {
    if (path == 1)
        KEEP(malloc(24));
    else
        (path % 2 ? turn_left : turn_right)(path / 2);
}

FRAME static void turn_left(long path) {
    follow(path);
    KEEP(1);
}

FRAME static void turn_right(long path) {
    follow(path);
    KEEP(2);
}

FRAME static void take_every_path(long count) {
    for (long index = 0; index < count; index++)
        follow(1 << 22 | index);
    KEEP(0);
}

// Untouched, so that the machine need not have that much.
FRAME static void hold_gibibytes(long count) {
    for (long index = 0; index < count * 4096; index++) {
        void *block = malloc(256 << 10);
        CHECK(block);
        KEEP(block);
    }
}

static void compute_briefly(void) {
    hazard_compute(1000);
}

int main(int count, char **arguments) {
    CHECK(count >= 3);
    long amount = strtol(arguments[2], NULL, 10);
    hazard_begin(count, arguments);
    if (hazard_is("threads"))
        start_threads(amount);
    else if (hazard_is("stacks"))
        take_every_path(amount);
    else
        hold_gibibytes(amount);
    hazard_say("finished");
    if (count > 3)
        hazard_repeat(compute_briefly);
    CHECK(hazard_input_within(-1));
    return hazard_end();
}
