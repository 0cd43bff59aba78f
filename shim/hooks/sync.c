// Conditions, semaphores and barriers.
#include "shim/base/libc.h"
#include "shim/hooks/hook.h"
#include "shim/profiles/waits/contention.h"
#include "shim/runtimes/runtimes.h"

typedef pthread_cond_t *condition;
typedef const struct timespec *time_limit;

// NOLINTBEGIN(bugprone-macro-parentheses)
// The wait releases the mutex inside libc, where the unlock hook can't see it.
#define CONDITION_WAIT(kind, name, parameters, arguments)                                          \
    HOOK(int, name, parameters) {                                                                  \
        if (unlikely(libc_mutex_may_have_waiters(mutex)) && wait_may_hand_over(mutex))             \
            contention_charge(wait_hand_over(mutex, WAIT_WAKES_ONE));                              \
        WAIT_IN(name, arguments, kind, object, true, result == 0)                                  \
    }

// A thread waits for a GIL with a time limit. One without has just handed it over.
#define TIMED (unlikely(runtimes_is_gil(object)) ? WAIT_GIL : WAIT_CONDITION)

#define SEMAPHORE_WAIT(name, parameters, arguments)                                                \
    HOOK(int, name, parameters) {                                                                  \
        if (!libc_semaphore_is_empty(object))                                                      \
            return REAL(name) arguments;                                                           \
        WAIT_IN(name, arguments, WAIT_SEMAPHORE, object, true, true)                               \
    }

#define WAKE(wakes, type, name)                                                                    \
    HOOK(int, name, (type object)) {                                                               \
        wait_wake((uintptr_t)object, wakes);                                                       \
        return REAL(name)(object);                                                                 \
    }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
CONDITION_WAIT(WAIT_CONDITION, pthread_cond_wait,
               (condition object, pthread_mutex_t *mutex), (object, mutex))
CONDITION_WAIT(TIMED, pthread_cond_timedwait,
               (condition object, pthread_mutex_t *mutex, time_limit limit),
               (object, mutex, limit))
CONDITION_WAIT(TIMED, pthread_cond_clockwait,
               (condition object, pthread_mutex_t *mutex, clockid_t clock, time_limit limit),
               (object, mutex, clock, limit))
CONDITION_WAIT(WAIT_CONDITION, cnd_wait, (condition object, pthread_mutex_t *mutex), (object, mutex))
CONDITION_WAIT(WAIT_CONDITION, cnd_timedwait,
               (condition object, pthread_mutex_t *mutex, time_limit limit),
               (object, mutex, limit))
WAKE(WAIT_WAKES_ALL, condition, pthread_cond_broadcast)
WAKE(WAIT_WAKES_ONE, condition, cnd_signal)
WAKE(WAIT_WAKES_ALL, condition, cnd_broadcast)

SEMAPHORE_WAIT(sem_wait, (sem_t *object), (object))
SEMAPHORE_WAIT(sem_timedwait, (sem_t *object, time_limit limit), (object, limit))
SEMAPHORE_WAIT(sem_clockwait, (sem_t *object, clockid_t clock, time_limit limit),
               (object, clock, limit))
WAKE(WAIT_WAKES_ONE, sem_t *, sem_post)

HOOK(int, pthread_barrier_wait, (pthread_barrier_t *object)) {
    // clang-format on
    wait_wake((uintptr_t)object, WAIT_WAKES_ALL);
    WAIT_IN(pthread_barrier_wait, (object), WAIT_BARRIER, object, true, true)
}

// Whoever signals those who wait for the GIL has just released it.
static __attribute__((noinline)) int hand_over_gil(condition object);

HOOK(int, pthread_cond_signal, (condition object)) {
    if (unlikely(runtimes_is_gil(object)))
        return hand_over_gil(object);
    wait_wake((uintptr_t)object, WAIT_WAKES_ONE);
    return REAL(pthread_cond_signal)(object);
}

static int hand_over_gil(condition object) {
    int64_t delay = wait_hand_over(object, WAIT_WAKES_ONE);
    int result = REAL(pthread_cond_signal)(object);
    contention_charge(delay);
    return result;
}

// A program built for glibc's first ABI of conditions gets the current one from the hooks above, so
// it must get the current one of these as well.
HOOK(int, pthread_cond_init, (condition object, const pthread_condattr_t *attributes)) {
    return REAL(pthread_cond_init)(object, attributes);
}

HOOK(int, pthread_cond_destroy, (condition object)) {
    return REAL(pthread_cond_destroy)(object);
}
