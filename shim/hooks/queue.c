// The calls that draw on the user's limit on queued signals, as our timers do. When one is refused,
// the timers go and the call is made again.
#include "shim/hooks/hook.h"
#include "shim/profiles/cpu/timer.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define QUEUE_HOOK(name, parameters, arguments, is_refused)                                        \
    HOOK(int, name, parameters) {                                                                  \
        int host_errno = errno, result = REAL(name) arguments;                                     \
        if (likely(!(is_refused)) || !timer_give_way())                                            \
            return result;                                                                         \
        errno = host_errno;                                                                        \
        return REAL(name) arguments;                                                               \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
QUEUE_HOOK(timer_create, (clockid_t clock, struct sigevent *event, timer_t *timer),
           (clock, event, timer), result != 0 && errno == EAGAIN)
QUEUE_HOOK(sigqueue, (pid_t process, int number, const union sigval value),
           (process, number, value), result != 0 && errno == EAGAIN)
QUEUE_HOOK(pthread_sigqueue, (pthread_t handle, int number, const union sigval value),
           (handle, number, value), result == EAGAIN)
