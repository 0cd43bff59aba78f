#pragma once

#define LIBC_FILE_NAME "libc.so.6"
#define LIBC_NAME "glibc"
#define libc_version gnu_get_libc_version
#include <gnu/libc-version.h>

enum { LIBC_FIRST_RT = 34, LIBC_COPIES_MESSAGES = false };

// Before 2.36, dlsym gives the oldest version of a function, which for these behaves otherwise.
HOOK_SAFE static inline void *libc_next(const char *name) {
#ifdef __x86_64__
    static const char family[] = "pthread_cond_";
    if (strncmp(name, family, sizeof family - 1) == 0 && !strstr(name, "clock"))
        return dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
    if (strncmp(name, "posix_spawn", strlen("posix_spawn")) == 0)
        return dlvsym(RTLD_NEXT, name, "GLIBC_2.15");
#endif
    return dlsym(RTLD_NEXT, name);
}

// Asking for a version passes over mocks, which have none. dlopen of libc would also find it, but
// would run libc's initialisers with no environment.
HOOK_SAFE static inline void *libc_own_clock(void) {
    return dlvsym(RTLD_NEXT, "clock_gettime", "GLIBC_2.17");
}

SIGNAL_SAFE static inline const char *libc_error_text(int error) {
#if __GLIBC_PREREQ(2, 32)
    const char *text = strerrordesc_np(error);
#else
    const char *text = error >= 0 && error < _sys_nerr ? _sys_errlist[error] : NULL;
#endif
    return text ? text : "Unknown error";
}

// A mutex's word is 0, 1, or 2 with waiters. If it is robust or inherits priority, the word is its
// owner's id and two flags. If it has a priority ceiling, that is in the high bits.
enum {
    LIBC_MUTEX_TYPE_MASK = 3,
    LIBC_MUTEX_ROBUST_OR_INHERITS = 16 | 32,
    LIBC_MUTEX_HAS_CEILING = 64,
    LIBC_MUTEX_SHARED = 128,
    LIBC_OWNER_MASK = 0x3fffffff,
    LIBC_BELOW_CEILING_MASK = 0x7ffff,
};

SIGNAL_SAFE static inline bool libc_mutex_may_be_held(const pthread_mutex_t *mutex) {
    return LIBC_PEEK(mutex->__data.__lock) != 0;
}

SIGNAL_SAFE static inline bool libc_mutex_may_have_waiters(const pthread_mutex_t *mutex) {
    return (unsigned)LIBC_PEEK(mutex->__data.__lock) > 1;
}

SIGNAL_SAFE static inline bool libc_mutex_is_held(const pthread_mutex_t *mutex) {
    return LIBC_PEEK(mutex->__data.__lock) &
           (mutex->__data.__kind & LIBC_MUTEX_HAS_CEILING ? LIBC_BELOW_CEILING_MASK
                                                          : LIBC_OWNER_MASK);
}

// A robust mutex's `__owner` is no id until it has been made consistent. An elided one has none.
SIGNAL_SAFE static inline pid_t libc_mutex_owner(const pthread_mutex_t *mutex) {
    return mutex->__data.__kind & LIBC_MUTEX_ROBUST_OR_INHERITS
               ? LIBC_PEEK(mutex->__data.__lock) & LIBC_OWNER_MASK
               : LIBC_PEEK(mutex->__data.__owner);
}

SIGNAL_SAFE static inline bool libc_mutex_checks_owner(const pthread_mutex_t *mutex) {
    int type = mutex->__data.__kind & LIBC_MUTEX_TYPE_MASK;
    return type == PTHREAD_MUTEX_RECURSIVE || type == PTHREAD_MUTEX_ERRORCHECK;
}

SIGNAL_SAFE static inline bool libc_mutex_is_nested(const pthread_mutex_t *mutex) {
    return (mutex->__data.__kind & LIBC_MUTEX_TYPE_MASK) == PTHREAD_MUTEX_RECURSIVE &&
           mutex->__data.__count > 1;
}

// glibc sets this bit in every robust mutex too.
SIGNAL_SAFE static inline bool libc_mutex_is_shared(const pthread_mutex_t *mutex) {
    return mutex->__data.__kind & LIBC_MUTEX_SHARED;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's, from 2.32
extern char __libc_single_threaded __attribute__((weak));

HOOK_SAFE static inline const char *libc_single_threaded_flag(void) {
    return &__libc_single_threaded;
}

HOOK_SAFE static inline uintptr_t libc_own_function(void) {
    return (uintptr_t)gnu_get_libc_version;
}

// Every attribute, such as robust or process-shared, is a bit in the kind.
SIGNAL_SAFE static inline bool libc_mutex_take_alone(pthread_mutex_t *mutex, pid_t owner) {
    if (unlikely(mutex->__data.__kind | mutex->__data.__lock))
        return false;
    mutex->__data.__lock = 1;
    mutex->__data.__owner = owner;
    mutex->__data.__nusers++;
    return true;
}

SIGNAL_SAFE static inline bool libc_mutex_release_alone(pthread_mutex_t *mutex) {
    if (unlikely(mutex->__data.__kind | (mutex->__data.__lock ^ 1)))
        return false;
    mutex->__data.__owner = 0;
    mutex->__data.__nusers--;
    __atomic_store_n(&mutex->__data.__lock, 0, __ATOMIC_RELEASE);
    return true;
}

// Read-write locks were rewritten in 2.25, and a library built for an older glibc meets both kinds.
// In both, the seventh word is the writer's id. The first is now flags and a count of readers;
// before, the count was the second.
enum { LIBC_RWLOCK_WRITE_PHASE = 1, LIBC_RWLOCK_WRITE_LOCKED = 2, LIBC_RWLOCK_READER_SHIFT = 3 };
enum { LIBC_RWLOCK_WRITER_WORD = 6 };

SIGNAL_SAFE static inline pid_t libc_rwlock_owner(const pthread_rwlock_t *lock) {
    return LIBC_PEEK(((const int *)lock)[LIBC_RWLOCK_WRITER_WORD]);
}

SIGNAL_SAFE static inline bool libc_rwlock_may_stop_reader(const pthread_rwlock_t *lock) {
    return (LIBC_PEEK(((const int *)lock)[0]) & LIBC_RWLOCK_WRITE_LOCKED) ||
           libc_rwlock_owner(lock);
}

// A reader passes a writer that is still waiting, unless the lock prefers writers.
SIGNAL_SAFE static inline bool libc_rwlock_stops_reader(const pthread_rwlock_t *lock) {
    int word = LIBC_PEEK(((const int *)lock)[0]);
    return libc_rwlock_owner(lock) ||
           (word & LIBC_RWLOCK_WRITE_LOCKED &&
            (word & LIBC_RWLOCK_WRITE_PHASE ||
             lock->__data.__flags == PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP));
}

// For a lock that the caller holds. In the write phase, the readers that the first word counts are
// waiting. Before 2.25 that word was a lock of at most 2, and the second counted the readers.
SIGNAL_SAFE static inline bool libc_rwlock_has_readers(const pthread_rwlock_t *lock) {
    unsigned word = LIBC_PEEK(((const unsigned *)lock)[0]);
    if (word <= 2)
        return LIBC_PEEK(((const unsigned *)lock)[1]) > 1;
    return !(word & LIBC_RWLOCK_WRITE_PHASE) && word >> LIBC_RWLOCK_READER_SHIFT > 1;
}

SIGNAL_SAFE static inline bool libc_rwlock_is_shared(const pthread_rwlock_t *lock) {
    return lock->__data.__shared;
}

SIGNAL_SAFE static inline bool libc_rwlock_stops_writer(const pthread_rwlock_t *lock) {
    return (LIBC_PEEK(((const int *)lock)[0]) & ~LIBC_RWLOCK_WRITE_PHASE) ||
           LIBC_PEEK(((const int *)lock)[1]) || libc_rwlock_owner(lock);
}

// The third and fourth words are futexes, with a bit that a sleeper sets. Before 2.25, the next two
// counted the sleepers.
SIGNAL_SAFE static inline bool libc_rwlock_has_sleepers(const pthread_rwlock_t *lock) {
    enum { FUTEX_USED = 2 };
    const int *words = (const int *)lock;
    return ((LIBC_PEEK(words[2]) | LIBC_PEEK(words[3])) & FUTEX_USED) || LIBC_PEEK(words[4]) ||
           LIBC_PEEK(words[5]);
}

SIGNAL_SAFE static inline bool libc_semaphore_is_empty(const sem_t *semaphore) {
    return LIBC_PEEK(*(const unsigned *)semaphore) == 0;
}

SIGNAL_SAFE static inline bool libc_jump_unblocks(sigjmp_buf target, int number) {
    return target->__mask_was_saved && !sigismember(&target->__saved_mask, number);
}
