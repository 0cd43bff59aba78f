// Works and sleeps on makecontext stacks, which move between threads and are then unmapped.

#include <ucontext.h>

#include "tests/hosts/hazards/hazard.h"

enum { STACK_SIZE = 16384, TURNS = 4 };

struct fiber {
    ucontext_t context, scheduler;
    int turns;
};

static __thread struct fiber *starting;

FRAME static void fiber_main(void) {
    struct fiber *self = starting;
    for (;;) {
        hazard_work_a_while();
        CHECK(usleep(200) == 0);
        self->turns++;
        CHECK(swapcontext(&self->context, &self->scheduler) == 0);
    }
}

static void *resume(void *fiber) {
    starting = fiber;
    CHECK(swapcontext(&starting->scheduler, &starting->context) == 0);
    return NULL;
}

static void run_one_fiber(void) {
    struct fiber fiber = {.turns = 0};
    char *stack = hazard_map_stack(STACK_SIZE);
    memset(stack, 0x5a, STACK_SIZE);
    CHECK(getcontext(&fiber.context) == 0);
    fiber.context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    makecontext(&fiber.context, fiber_main, 0);
    for (int turn = 0; turn < TURNS; turn += 2) {
        resume(&fiber);
        hazard_join(hazard_spawn(resume, &fiber));
    }
    CHECK(fiber.turns == TURNS);
    starting = NULL;
    CHECK(munmap(stack - getpagesize(), STACK_SIZE + 2 * getpagesize()) == 0);
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    hazard_repeat_beside(run_one_fiber, run_one_fiber, run_one_fiber);
    return hazard_end();
}
