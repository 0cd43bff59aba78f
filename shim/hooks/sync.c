// Conditions, semaphores and barriers.
#include "shim/base/libc.h"
#include "shim/hooks/hook.h"
#include "shim/profiles/contention.h"

typedef pthread_cond_t *condition;
typedef const struct timespec *time_limit;

// NOLINTBEGIN(bugprone-macro-parentheses)
// The wait releases the mutex inside libc, where the unlock hook can't see it.
#define CONDITION_WAIT(name, parameters, arguments)                                                \
    HOOK(int, name, parameters) {                                                                  \
        if (unlikely(libc_mutex_has_waiters(mutex)))                                               \
            contention_charge(wait_hand_over(mutex, WAIT_WAKES_ONE));                              \
        WAIT_IN(name, arguments, WAIT_CONDITION, object, true, true)                               \
    }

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
CONDITION_WAIT(pthread_cond_wait, (condition object, pthread_mutex_t *mutex), (object, mutex))
CONDITION_WAIT(pthread_cond_timedwait, (condition object, pthread_mutex_t *mutex, time_limit limit),
               (object, mutex, limit))
CONDITION_WAIT(pthread_cond_clockwait,
               (condition object, pthread_mutex_t *mutex, clockid_t clock, time_limit limit),
               (object, mutex, clock, limit))
CONDITION_WAIT(cnd_wait, (condition object, pthread_mutex_t *mutex), (object, mutex))
CONDITION_WAIT(cnd_timedwait, (condition object, pthread_mutex_t *mutex, time_limit limit),
               (object, mutex, limit))
WAKE(WAIT_WAKES_ONE, condition, pthread_cond_signal)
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

// A program built for glibc's first ABI of conditions gets the current one from the hooks above, so
// it must get the current one of these as well.
HOOK(int, pthread_cond_init, (condition object, const pthread_condattr_t *attributes)) {
    return REAL(pthread_cond_init)(object, attributes);
}

HOOK(int, pthread_cond_destroy, (condition object)) {
    return REAL(pthread_cond_destroy)(object);
}
