// Lets peeks load directly and survive a fault, as they do in the library. Any other fault aborts.
#pragma once

#include "shim/process/peek.h"

#include <stdlib.h>

static inline void recovered_peeks_on_fault(int number, siginfo_t *information, void *context) {
    if (!peek_takes_signal(number, information, context))
        abort();
}

// cmocka and libFuzzer install handlers of their own, so call this inside each test.
static inline void recovered_peeks_start(void) {
    struct sigaction action = {.sa_sigaction = recovered_peeks_on_fault, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    peek_start(recovered_peeks_on_fault);
}
