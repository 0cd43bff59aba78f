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

// The kernel's frame lies above the handler's, and holds the registers that it will put back.
static void work_on_a_fiber(int number, siginfo_t *information, void *interrupted) {
    (void)number, (void)information;
    static char stack[STACK_SIZE], saved[2048];
    static ucontext_t fiber, handler;
    memcpy(saved, interrupted, sizeof saved);
    CHECK(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &handler;
    makecontext(&fiber, hazard_allocate, 0);
    CHECK(swapcontext(&handler, &fiber) == 0);
    CHECK(memcmp(saved, interrupted, sizeof saved) == 0);
}

static void leave_a_handler_for_a_fiber(void) {
    struct sigaction action = {.sa_sigaction = work_on_a_fiber,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK};
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
    hazard_work_a_while();
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    if (hazard_is("from_handler"))
        hazard_repeat(leave_a_handler_for_a_fiber);
    else
        hazard_repeat_beside(run_one_fiber, run_one_fiber, run_one_fiber);
    return hazard_end();
}
