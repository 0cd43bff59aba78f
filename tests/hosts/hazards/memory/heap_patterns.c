// Allocates in patterns that fool a careless heap sampler, a known number of times.

#include "tests/hosts/hazards/hazard.h"

static void *slots[64];

// Blocks pass between threads, so one thread is handed the address that another is still freeing.
FRAME static void *realloc_storm(void *seed) {
    uint64_t state = (uintptr_t)seed;
    for (int round = 0; round < 30000; round++) {
        state = state * 6364136223846793005U + 1;
        void **slot = &slots[state >> 58];
        void *block =
            realloc(__atomic_exchange_n(slot, NULL, __ATOMIC_ACQ_REL), 1 + (state >> 40) % 6000);
        CHECK(block);
        free(__atomic_exchange_n(slot, block, __ATOMIC_ACQ_REL));
    }
    return NULL;
}

static void storm_and_empty(void) {
    pthread_t threads[4];
    for (int index = 0; index < COUNT(threads); index++)
        threads[index] = hazard_spawn(realloc_storm, &threads[index]);
    for (int index = 0; index < COUNT(threads); index++)
        hazard_join(threads[index]);
    for (int index = 0; index < COUNT(slots); index++)
        free(slots[index]);
}

FRAME static void allocate_small(void) {
    void *block = malloc(16);
    KEEP(block);
    free(block);
}

FRAME static void allocate_large(void) {
    void *block = malloc((512 << 10) - 16);
    KEEP(block);
    free(block);
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    if (hazard_is("realloc_storm")) {
        storm_and_empty();
    } else {
        // Each pair is exactly one default sampling interval, and starts with the small block.
        for (int round = 0; round < 20000; round++) {
            allocate_small();
            allocate_large();
        }
    }
    hazard_say("finished");
    return hazard_work_to_the_end();
}
