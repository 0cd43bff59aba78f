// growth PATTERN SEED: plays one of growth.h's patterns, or `mapped_steps`, until it is killed.
// With no arguments it lists them. After 10.5 to 16.5 s it says what should be found.

#include <sys/mman.h>

#include "tests/hosts/known/known.h"

#define TAKE malloc
#define RESIZE realloc
#define GIVE free
#include "tests/hosts/known/growth.h"

SITE void leak_mapping(size_t step) {
    if (step % plan.period == plan.delay)
        KEEP(mmap(NULL, bytes_after(plan.period - 1), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                  0));
}

int main(int argc, char **argv) {
    static const struct pattern mapped = {"mapped_steps", leak_mapping, 1, 1};
    const struct pattern *chosen = &mapped;
    setlinebuf(stdout);
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT(patterns); pattern++)
        if (argc < 3)
            puts(pattern->name);
        else if (strcmp(argv[1], pattern->name) == 0)
            chosen = pattern;
    if (argc < 3)
        return puts(mapped.name) < 0;

    make_plan((unsigned)strtoul(argv[2], NULL, 10));
    int64_t start = known_now();
    for (size_t step = 0; step < MAX_STEPS; step++) {
        chosen->play(step);
        if (step == plan.steps)
            printf("%zu %zu\n", chosen->leaks,
                   chosen->leak_rate * bytes_after(60 * STEPS_A_SECOND - 1));
        struct timespec due = known_timespec(start + (int64_t)(step + 1) * SECOND / STEPS_A_SECOND);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    pause();
}
