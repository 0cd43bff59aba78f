#include "shim/process/gate.h"

#include "shim/base/futex.h"
#include "shim/process/self.h"

// A thread stays inside for microseconds. This bounds the wait for one that a debugger has stopped.
#define TIMEOUT SECOND
#define NAP (20 * MICROSECOND)

// One side counts itself in and then looks at the other's count, in sequentially consistent order,
// so at least one of the two sees the other.
struct lane {
    _Atomic int entered, closed;
};

static struct lane lanes[GATE_EVENTS];

// A fork went ahead after the timeout, so in its child OpenSSL's locks may be held for ever.
static bool fork_overran, is_abandoned;

bool gate_enter(enum gate_event event, struct local_outside *outside) {
    struct lane *lane = &lanes[event];
    if (lane->closed > 0 || (event == GATE_FORK && (is_abandoned || !self_is_ours())))
        return false;
    *outside = local_enter();
    lane->entered++;
    if (lane->closed <= 0)
        return true;
    gate_leave(event, *outside);
    return false;
}

void gate_leave(enum gate_event event, struct local_outside outside) {
    lanes[event].entered--;
    local_leave(outside);
}

void gate_close(enum gate_event event) {
    struct lane *lane = &lanes[event];
    lane->closed++;
    if (lane->entered == 0 || !self_is_ours())
        return;
    for (int64_t deadline = clock_now() + TIMEOUT; lane->entered > 0; futex_nap(NAP)) {
        if (clock_now() > deadline) {
            fork_overran |= event == GATE_FORK;
            return;
        }
    }
}

// The count may be 0 already: if a destructor forks during dlclose, the child's gates are reset.
void gate_open(enum gate_event event) {
    _Atomic int *closed = &lanes[event].closed;
    for (int count = *closed;
         count > 0 && !atomic_compare_exchange_weak(closed, &count, count - 1);)
        ;
}

void gate_after_fork(void) {
    is_abandoned |= fork_overran;
    for (size_t i = 0; i < COUNT_OF(lanes); i++)
        lanes[i].entered = lanes[i].closed = 0;
}
