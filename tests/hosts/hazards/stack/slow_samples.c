// Has stacks that are as slow to unwind as stacks get, so that a sample may outlast the period.

#include "tests/hosts/hazards/hazard.h"

static int nesting;

// A signal frame has no simple rule: every register comes from an expression.
static void nest(int number) {
    if (++nesting < 100)
        raise(number);
    else
        hazard_compute(20000);
    nesting--;
}

FRAME static void descend(int depth) {
    if (depth == 0)
        hazard_work();
    else
        descend(depth - 1);
    KEEP(depth);
}

static void go_deep(void) {
    raise(SIGUSR1);
    descend(50000);
}

int main(int count, char **arguments) {
    hazard_handle(SIGUSR1, nest, SA_NODEFER);
    hazard_begin(count, arguments);
    hazard_repeat(go_deep);
    return hazard_end();
}
