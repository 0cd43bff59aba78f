// Has an incident, which is over by the time that anyone asks.

#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/hosts/known/known.h"

SITE void burst(void) {
    known_report("began", known_clock(CLOCK_REALTIME));
    known_report("cpu", known_burn(CLOCK_MONOTONIC, known_now() + 2 * SECOND));
}

SITE void spike(void) {
    static void *blocks[3200];
    for (size_t index = 0; index < COUNT(blocks); index++)
        blocks[index] = malloc(64 << 10);
    known_report("middle", known_clock(CLOCK_REALTIME) + SECOND);
    known_sleep(2 * SECOND);
    for (size_t index = 0; index < COUNT(blocks); index++)
        free(blocks[index]);
}

SITE void worker(void) {
    pid_t child = fork();
    if (child == 0) {
        known_sleep(200 * MILLISECOND);
        burst();
        spike();
        known_sleep(SECOND);
        exit(0);
    }
    waitpid(child, NULL, 0);
    known_report("pid", child);
}

SITE void leak_heap(void) {
    KEEP(malloc(200 << 10));
}

SITE void leak_mappings(void) {
    KEEP(mmap(NULL, 64 << 10, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

SITE void grow_buffer(size_t step) {
    static void *buffer;
    KEEP(buffer = realloc(buffer, (step + 1) * MIB));
}

SITE void turn_ring(size_t step) {
    static void *ring[32];
    free(ring[step % COUNT(ring)]);
    KEEP(ring[step % COUNT(ring)] = malloc(256 << 10));
}

// For 18 s: 4,000 KiB a second from malloc, 1,280 KiB from mmap, and 20 MiB by realloc.
SITE void grow(void) {
    int64_t start = known_now();
    for (size_t step = 0; step < 360; step++) {
        leak_heap();
        leak_mappings();
        grow_buffer(step);
        turn_ring(step);
        struct timespec due = known_timespec(start + (int64_t)(step + 1) * 50 * MILLISECOND);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
}

SITE void fork_per_request(void) {
    for (int index = 0; index < 60; index++) {
        if (fork() == 0)
            exit(0);
        wait(NULL);
    }
}

int main(void) {
    static const struct scene scenes[] = {
        {"burst", burst},
        {"spike", spike},
        {"worker", worker},
        {"grow", grow},
        {"forks", fork_per_request},
    };
    return known_serve(scenes, COUNT(scenes));
}
