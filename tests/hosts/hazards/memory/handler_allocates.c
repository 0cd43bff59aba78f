// Has one thread, and allocates in a handler that has interrupted malloc, as careless programs do.
// It picks a moment at which the heap is whole, and locked if it has a lock: the return from mmap.

#include <ucontext.h>

#include "tests/hosts/hazards/hazard.h"

static volatile sig_atomic_t has_allocated;

static void map_and_unmap(void) {
    void *block = malloc(64 << 20);
    KEEP(block);
    free(block);
}

static bool has_just_mapped(const mcontext_t *saved) {
#ifdef __x86_64__
    return saved->gregs[REG_RCX] == saved->gregs[REG_RIP] &&
           saved->gregs[REG_R10] == (MAP_PRIVATE | MAP_ANONYMOUS) &&
           saved->gregs[REG_RSI] > 64 << 20;
#else
    return saved->regs[8] == SYS_mmap && saved->regs[0] && saved->regs[1] > 64 << 20;
#endif
}

static void allocate(int number, siginfo_t *information, void *context) {
    (void)number, (void)information;
    if (!has_allocated && has_just_mapped(&((ucontext_t *)context)->uc_mcontext)) {
        map_and_unmap();
        has_allocated = true;
    }
}

int main(int count, char **arguments) {
    hazard_begin(count, arguments);
    struct sigaction action = {.sa_sigaction = allocate, .sa_flags = SA_SIGINFO | SA_RESTART};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0);
    ualarm(500, 500);
    while (!has_allocated)
        map_and_unmap();
    ualarm(0, 0);
    return hazard_work_to_the_end();
}
