// A wait in io_uring_enter. The kernel runs a thread's deferred work inside it, CPU timers
// included, so it is the one call on a recent kernel that a tick can cut short.
#pragma once

#include "shim/process/signals/signal_mask.h"
#include "shim/profiles/waits/wait.h"

// The numbers of io_uring_setup and io_uring_enter, which are the same on every processor.
enum { RING_SETUP_CALL = 425, RING_WAIT_CALL = 426 };

// The body of a hook for such a wait. It keeps ticks out, if the thread has a timer.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define RING_WAIT_IN(name, arguments)                                                              \
    bool is_shut_out = ring_wait_shut_out_ticks();                                                 \
    struct wait wait;                                                                              \
    wait_begin(&wait, WAIT_POLL, 0, (const void *)REAL(name));                                     \
    __auto_type result = REAL_AT_HAND(name) arguments;                                             \
    wait_end(&wait, true);                                                                         \
    if (is_shut_out && self_is_active())                                                           \
        signal_mask_unblock_ticks();                                                               \
    return result;
// NOLINTEND(bugprone-macro-parentheses)

SIGNAL_SAFE bool ring_wait_shut_out_ticks(void);

// From a tick's handler: if the tick alone has made such a wait fail with EINTR, resumes the wait.
// That is needed where the wait passes no hook, as when liburing is linked in, or began before the
// thread had a timer. A tick that `is_unasked` and lands after any such call is the last.
SIGNAL_SAFE void ring_wait_after_tick(struct thread *thread, ucontext_t *context, bool is_unasked);
