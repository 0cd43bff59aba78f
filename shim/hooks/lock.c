// Mutexes and read-write locks. A look at the lock's word tells whether there is anything to
// record; if not, the hook is one jump. The real call is made just as the host made it.
#include "shim/base/libc.h"
#include "shim/base/local.h"
#include "shim/hooks/hook.h"
#include "shim/profiles/waits/contention.h"

#include <errno.h>

// C11's mtx_t is a pthread mutex in both libcs, and its success is 0 too.
typedef pthread_mutex_t *mutex_pointer;
typedef pthread_rwlock_t *rwlock_pointer;
typedef const struct timespec *time_limit;

// Taking a recursive mutex again is no wait. Taking any other kind again is a deadlock to show.
static bool is_recursion(const pthread_mutex_t *mutex) {
    return local.thread && libc_mutex_owner(mutex) == local.thread->id &&
           libc_mutex_is_recursive(mutex);
}

// Read as a plain variable, so that it folds into the comparison.
#define WATCHES likely(*(const bool *)&wait_watches_locks)

// NOLINTBEGIN(bugprone-macro-parentheses)

// wait_watches_locks is set only after the real functions have been looked up, which saves a test.
#define LOCK_HOOK(name, parameters, arguments, needs_us)                                           \
    JUMP_HOOK(REAL_LIBC, int, name, parameters, arguments,                                         \
              WATCHES ? unlikely(needs_us) : unlikely(!REAL_AT_HAND(name)))

#define LOCK(kind, is_taken, is_no_wait, timed, name, parameters, arguments)                       \
    LOCK_HOOK(name, parameters, arguments, is_taken(lock)) {                                       \
        if (is_no_wait)                                                                            \
            return REAL(name) arguments;                                                           \
        WAIT_IN(name, arguments, kind, lock, timed, result == 0 || result == EOWNERDEAD)           \
    }

// The lock may be freed by its next owner as soon as it is released, so it is not read after that.
#define UNLOCK(type, wakes, may_have_waiters, stays_held, name)                                    \
    LOCK_HOOK(name, (type lock), (lock), may_have_waiters) {                                       \
        int64_t delay = stays_held ? 0 : wait_hand_over(lock, wakes);                              \
        int result = REAL(name)(lock);                                                             \
        contention_charge(delay);                                                                  \
        return result;                                                                             \
    }

#define MUTEX_LOCK(...) LOCK(WAIT_MUTEX, libc_mutex_is_held, is_recursion(lock), __VA_ARGS__)
#define READ_LOCK(...) LOCK(WAIT_READ_LOCK, libc_rwlock_stops_reader, false, __VA_ARGS__)
#define WRITE_LOCK(...) LOCK(WAIT_WRITE_LOCK, libc_rwlock_stops_writer, false, __VA_ARGS__)
#define MUTEX_UNLOCK(name)                                                                         \
    UNLOCK(mutex_pointer, WAIT_WAKES_ONE, libc_mutex_has_waiters(lock),                            \
           libc_mutex_is_nested(lock), name)

#define FORMS(FORM, type, plain, timed, clocked)                                                   \
    FORM(false, plain, (type lock), (lock))                                                        \
    FORM(true, timed, (type lock, time_limit limit), (lock, limit))                                \
    FORM(true, clocked, (type lock, clockid_t clock, time_limit limit), (lock, clock, limit))
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
FORMS(MUTEX_LOCK, mutex_pointer,
      pthread_mutex_lock, pthread_mutex_timedlock, pthread_mutex_clocklock)
FORMS(READ_LOCK, rwlock_pointer,
      pthread_rwlock_rdlock, pthread_rwlock_timedrdlock, pthread_rwlock_clockrdlock)
FORMS(WRITE_LOCK, rwlock_pointer,
      pthread_rwlock_wrlock, pthread_rwlock_timedwrlock, pthread_rwlock_clockwrlock)
MUTEX_LOCK(false, mtx_lock, (mutex_pointer lock), (lock))
MUTEX_LOCK(true, mtx_timedlock, (mutex_pointer lock, time_limit limit), (lock, limit))

MUTEX_UNLOCK(pthread_mutex_unlock)
MUTEX_UNLOCK(mtx_unlock)
UNLOCK(rwlock_pointer, WAIT_WAKES_ALL, trace_is_on() || libc_rwlock_has_sleepers(lock) || contention_may_know(lock), false,
       pthread_rwlock_unlock)
