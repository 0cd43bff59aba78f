// Allocates under 65,536 stacks: eight levels of four functions. Each has a name of its own, since
// a flame graph folds recursion.
#include <stdio.h>
#include <stdlib.h>

static void *volatile last;

static void leaves(void) {
    last = malloc(16);
}

#define BRANCH(name, below)                                                                        \
    static __attribute__((noinline)) void name(void) {                                             \
        below();                                                                                   \
        last = (void *)(name);                                                                     \
    }

#define LEVEL(name, below)                                                                         \
    BRANCH(name##_a, below)                                                                        \
    BRANCH(name##_b, below)                                                                        \
    BRANCH(name##_c, below)                                                                        \
    BRANCH(name##_d, below)                                                                        \
    static void name(void) {                                                                       \
        name##_a();                                                                                \
        name##_b();                                                                                \
        name##_c();                                                                                \
        name##_d();                                                                                \
    }

LEVEL(eighth, leaves)
LEVEL(seventh, eighth)
LEVEL(sixth, seventh)
LEVEL(fifth, sixth)
LEVEL(fourth, fifth)
LEVEL(third, fourth)
LEVEL(second, third)
LEVEL(first, second)

int main(void) {
    first();
    puts("ready");
    fflush(stdout);
    return getchar() == EOF ? 0 : 1;
}
