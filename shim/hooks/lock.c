// Mutexes and read-write locks. A look at the lock's word tells whether there is anything to
// record; if not, the hook is one jump. The real call is made just as the host made it.
//
// In a host with one thread, glibc locks so quickly that the jump alone would add a sixth. There
// the hooks take and release a plain mutex themselves.
#include "shim/hooks/lock.h"

#include "shim/base/libc.h"
#include "shim/base/local.h"
#include "shim/hooks/hook.h"
#include "shim/process/modules.h"
#include "shim/profiles/waits/contention.h"

#include <errno.h>

// C11's mtx_t is a pthread mutex in both libcs, and its success is 0 too.
typedef pthread_mutex_t *mutex_pointer;
typedef pthread_rwlock_t *rwlock_pointer;
typedef const struct timespec *time_limit;

static bool is_caller(pid_t owner) {
    return owner && owner == (local.thread       ? local.thread->id
                              : self_is_active() ? KERNEL(gettid)
                                                 : 0);
}

// A mutex that checks its owner lets that thread in again, or refuses it at once. To take any other
// kind again is a deadlock to show.
static bool stops_caller(const pthread_mutex_t *mutex) {
    return libc_mutex_is_held(mutex) &&
           !(libc_mutex_checks_owner(mutex) && is_caller(libc_mutex_owner(mutex)));
}

// True if this unlock lets no waiter in: it is not the owner's last, or it will be refused.
static bool stays_held(const pthread_mutex_t *mutex) {
    return libc_mutex_is_nested(mutex) ||
           (libc_mutex_checks_owner(mutex) && !is_caller(libc_mutex_owner(mutex)));
}

static const char never;
static const char *is_single_threaded = &never;

static ALWAYS_INLINE bool take_alone(pthread_mutex_t *mutex) {
    return unlikely(*is_single_threaded) && likely(local.thread) &&
           libc_mutex_take_alone(mutex, local.thread->id);
}

static ALWAYS_INLINE bool release_alone(pthread_mutex_t *mutex) {
    return unlikely(*is_single_threaded) && libc_mutex_release_alone(mutex);
}

// Read as a plain variable, so that it folds into the comparison.
#define WATCHES likely(*(const bool *)&wait_watches_locks)

// NOLINTBEGIN(bugprone-macro-parentheses)

// wait_watches_locks is set only after the real functions have been looked up, which saves a test.
#define LOCK_HOOK(is_done, name, parameters, arguments, needs_us)                                  \
    static int slow_##name parameters;                                                             \
    HOT HOOK(int, name, parameters) {                                                              \
        if (is_done)                                                                               \
            return 0;                                                                              \
        if (WATCHES ? unlikely(needs_us) : unlikely(!REAL_AT_HAND(name)))                          \
            return slow_##name arguments;                                                          \
        return REAL_AT_HAND(name) arguments;                                                       \
    }                                                                                              \
    static __attribute__((noinline)) int slow_##name parameters

#define LOCK(kind, may_stop, stops, is_done, timed, name, parameters, arguments)                   \
    LOCK_HOOK(is_done, name, parameters, arguments, may_stop(lock)) {                              \
        if (!(stops))                                                                              \
            return REAL(name) arguments;                                                           \
        WAIT_IN(name, arguments, kind, lock, timed, result == 0 || result == EOWNERDEAD)           \
    }

// The lock may be freed by its next owner as soon as it is released, so it is not read after that.
#define UNLOCK(type, wakes, may_have_waiters, is_kept, is_done, name)                              \
    LOCK_HOOK(is_done, name, (type lock), (lock), may_have_waiters) {                              \
        int64_t delay = is_kept ? 0 : wait_hand_over(lock, wakes);                                 \
        if (delay <= 0)                                                                            \
            return REAL(name)(lock);                                                               \
        int result = REAL(name)(lock);                                                             \
        contention_charge(delay);                                                                  \
        return result;                                                                             \
    }

// A read-write lock that knows its writer refuses that thread at once.
#define MUTEX_LOCK(...) LOCK(WAIT_MUTEX, libc_mutex_may_be_held, stops_caller(lock), __VA_ARGS__)
#define READ_LOCK(...)                                                                             \
    LOCK(WAIT_READ_LOCK, libc_rwlock_may_stop_reader,                                              \
         libc_rwlock_stops_reader(lock) && !is_caller(libc_rwlock_owner(lock)), __VA_ARGS__)
#define WRITE_LOCK(...)                                                                            \
    LOCK(WAIT_WRITE_LOCK, libc_rwlock_stops_writer, !is_caller(libc_rwlock_owner(lock)),           \
         __VA_ARGS__)
#define MUTEX_UNLOCK(...)                                                                          \
    UNLOCK(mutex_pointer, WAIT_WAKES_ONE,                                                          \
           unlikely(libc_mutex_may_have_waiters(lock)) && wait_may_hand_over(lock),                \
           stays_held(lock), __VA_ARGS__)

#define FORMS(FORM, type, is_done, plain, timed, clocked)                                          \
    FORM(is_done, false, plain, (type lock), (lock))                                               \
    FORM(false, true, timed, (type lock, time_limit limit), (lock, limit))                         \
    FORM(false, true, clocked, (type lock, clockid_t clock, time_limit limit), (lock, clock, limit))
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
FORMS(MUTEX_LOCK, mutex_pointer, take_alone(lock),
      pthread_mutex_lock, pthread_mutex_timedlock, pthread_mutex_clocklock)
FORMS(READ_LOCK, rwlock_pointer, false,
      pthread_rwlock_rdlock, pthread_rwlock_timedrdlock, pthread_rwlock_clockrdlock)
FORMS(WRITE_LOCK, rwlock_pointer, false,
      pthread_rwlock_wrlock, pthread_rwlock_timedwrlock, pthread_rwlock_clockwrlock)
MUTEX_LOCK(false, false, mtx_lock, (mutex_pointer lock), (lock))
MUTEX_LOCK(false, true, mtx_timedlock, (mutex_pointer lock, time_limit limit), (lock, limit))

MUTEX_UNLOCK(release_alone(lock), pthread_mutex_unlock)
MUTEX_UNLOCK(false, mtx_unlock)
UNLOCK(rwlock_pointer, WAIT_WAKES_ALL,
       wait_may_hand_over(lock) &&
           (trace_is_on() || libc_rwlock_has_sleepers(lock) || contention_may_know(lock)),
       libc_rwlock_has_readers(lock), false, pthread_rwlock_unlock)

// Not if another library has hooks on these calls, such as a sanitizer. This also leaves out glibc
// before 2.34, which has them in libpthread and has no such shortcut.
void lock_start(void) {
    // clang-format on
    const char *flag = libc_single_threaded_flag();
    const struct module *libc = flag ? modules_find(libc_own_function()) : NULL;
    if (libc && modules_find((uintptr_t)REAL(pthread_mutex_lock)) == libc &&
        modules_find((uintptr_t)REAL(pthread_mutex_unlock)) == libc)
        is_single_threaded = flag;
}

void lock_expect_second_libc(void) {
    is_single_threaded = &never;
}
