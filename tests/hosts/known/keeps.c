// A site that keeps its blocks, beside many that each allocate as much and keep nothing.
#include "tests/hosts/known/known.h"

enum { SIZE = 6000, ROUNDS = 40000, DEPTH = 100 };

SITE void keep(void) {
    static void *volatile latest;
    latest = malloc(SIZE);
    KEEP(latest);
}

SITE void drop(void) {
#pragma GCC unroll 32
    for (int site = 0; site < 32; site++) {
        void *block = malloc(SIZE);
        KEEP(block);
        free(block);
    }
}

// A deep stack makes each sample costly.
SITE void descend(int depth) { // NOLINT(misc-no-recursion)
    if (depth > 0) {
        descend(depth - 1);
        KEEP(depth);
        return;
    }
    for (int round = 0; round < ROUNDS; round++) {
        keep();
        drop();
        for (int step = 0; step < 50000; step++)
            KEEP(step);
    }
}

static void serve(void) {
    descend(DEPTH);
    known_report("kept", (int64_t)ROUNDS * SIZE);
}

int main(void) {
    static const struct scene scenes[] = {{"serve", serve}};
    return known_serve(scenes, COUNT(scenes));
}
