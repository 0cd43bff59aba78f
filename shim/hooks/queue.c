// The host's timers and queued signals. Most draw on the user's limit on queued signals, as our
// timers do. When such a call is refused, our timers go and it is made again.
#include "shim/hooks/hook.h"
#include "shim/profiles/cpu/timer.h"
#include "shim/profiles/cpu/unasked.h"

#include <errno.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define QUEUE_HOOK(name, parameters, arguments, is_refused, afterwards)                            \
    HOOK(int, name, parameters) {                                                                  \
        int host_errno = errno, result = REAL(name) arguments;                                     \
        if (unlikely(is_refused) && timer_give_way()) {                                            \
            errno = host_errno;                                                                    \
            result = REAL(name) arguments;                                                         \
        }                                                                                          \
        afterwards;                                                                                \
        return result;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

static void note_timer(int result, const struct sigevent *event) {
    if (result == 0 && event && event->sigev_notify != SIGEV_NONE &&
        event->sigev_notify != SIGEV_THREAD)
        unasked_note_host_timer(event->sigev_signo);
}

// glibc declares this parameter as an enum.
#ifdef __GLIBC__
typedef __itimer_which_t timer_kind;
#else
typedef int timer_kind;
#endif

HOOK(int, setitimer, (timer_kind kind, const struct itimerval *times, struct itimerval *old)) {
    int result = REAL(setitimer)(kind, times, old);
    if (result == 0 && times && timerisset(&times->it_value))
        unasked_note_host_timer(kind == ITIMER_VIRTUAL ? SIGVTALRM
                                : kind == ITIMER_PROF  ? SIGPROF
                                                       : SIGALRM);
    return result;
}

// clang-format off
QUEUE_HOOK(timer_create, (clockid_t clock, struct sigevent *event, timer_t *timer),
           (clock, event, timer), result != 0 && errno == EAGAIN, note_timer(result, event))
QUEUE_HOOK(sigqueue, (pid_t process, int number, const union sigval value),
           (process, number, value), result != 0 && errno == EAGAIN, )
QUEUE_HOOK(pthread_sigqueue, (pthread_t handle, int number, const union sigval value),
           (handle, number, value), result == EAGAIN, )
