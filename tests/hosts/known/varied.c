// Once started, a thread is always busy, in stacks that seldom come twice, and churns the heap.

#include <stdatomic.h>

#include "tests/hosts/known/known.h"

static _Atomic int64_t burst_began, burst_cpu;
static _Atomic int wants_burst, is_started;
static uint64_t state = 1;

static inline uint64_t draw(uint64_t limit) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % limit;
}

SITE void compute(void) {
    static void *blocks[512];
    size_t index = draw(COUNT(blocks));
    free(blocks[index]);
    blocks[index] = malloc(draw(8 << 10));
    for (long i = 0; i < 100000; i++)
        KEEP(i);
}

enum { STEPS = 16 };
static void (*steps[STEPS])(int depth);

#define STEP(name)                                                                                 \
    SITE void name(int depth) {                                                                    \
        if (depth == 0)                                                                            \
            compute();                                                                             \
        else                                                                                       \
            steps[draw(1 + draw(STEPS))](depth - 1);                                               \
        KEEP(depth);                                                                               \
    }
#define FOUR(EACH, prefix) EACH(prefix##a) EACH(prefix##b) EACH(prefix##c) EACH(prefix##d)
#define ALL(EACH) FOUR(EACH, step_a) FOUR(EACH, step_b) FOUR(EACH, step_c) FOUR(EACH, step_d)
#define LISTED(name) name,
ALL(STEP)
static void (*steps[STEPS])(int depth) = {ALL(LISTED)};

// Its samples are as varied as any others.
SITE void burst(int depth) {
    int64_t start = known_cpu();
    burst_began = known_clock(CLOCK_REALTIME);
    while (known_cpu() - start < 2 * SECOND)
        steps[draw(STEPS)](depth);
    burst_cpu = known_cpu() - start;
    wants_burst = 0;
}

SITE void *serve(void *unused) {
    for (;;)
        (wants_burst ? burst : steps[draw(STEPS)])((int)draw(6));
    return unused;
}

SITE void start(void) {
    is_started = 1;
    known_start(serve, NULL);
}

// Once started, the burst takes the place of other work, so the use of CPU does not change.
SITE void ask_for_burst(void) {
    if (!is_started)
        burst(3);
    for (wants_burst = is_started; wants_burst;)
        known_sleep(10 * MILLISECOND);
    known_report("began", burst_began);
    known_report("ended", known_clock(CLOCK_REALTIME));
    known_report("cpu", burst_cpu);
}

int main(void) {
    static const struct scene scenes[] = {{"start", start}, {"burst", ask_for_burst}};
    return known_serve(scenes, COUNT(scenes));
}
