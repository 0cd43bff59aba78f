#pragma once

#include <link.h>

// glibc's headers declare these, and musl's don't.
extern ElfW(Dyn) _DYNAMIC[];
const unsigned short **__ctype_b_loc(void);

// A mutex is the words {type, lock, waiters}; a read-write lock and a semaphore {value, waiters}.
#define LIBC_WORD(object, index) LIBC_PEEK(((const int *)(object))[index])
enum { LIBC_MUTEX_KIND_MASK = 15, LIBC_OWNER_MASK = 0x3fffffff, LIBC_VALUE_MASK = 0x7fffffff };
enum { LIBC_MUTEX_ROBUST = 4, LIBC_MUTEX_SHARED = 128 };

#define LIBC_FILE_NAME "libc.so"
#define LIBC_NAME "musl"
#define libc_version() ""

enum { LIBC_FIRST_RT = 35, LIBC_COPIES_MESSAGES = true };

HOOK_SAFE static inline void *libc_next(const char *name) {
    return dlsym(RTLD_NEXT, name);
}

HOOK_SAFE static inline void *libc_own_clock(void) {
    return dlsym(dlopen(LIBC_FILE_NAME, RTLD_LAZY | RTLD_NOLOAD), "clock_gettime");
}

SIGNAL_SAFE static inline const char *libc_error_text(int error) {
    return strerror(error);
}

SIGNAL_SAFE static inline bool libc_mutex_may_be_held(const pthread_mutex_t *mutex) {
    return LIBC_WORD(mutex, 1) != 0;
}

// Those who wait for a mutex that inherits priority are not counted. The kernel sets its sign.
SIGNAL_SAFE static inline bool libc_mutex_may_have_waiters(const pthread_mutex_t *mutex) {
    return LIBC_WORD(mutex, 2) != 0 || LIBC_WORD(mutex, 1) < 0;
}

// A robust mutex whose owner has died has only a flag, and one that can't be recovered every bit.
SIGNAL_SAFE static inline bool libc_mutex_is_held(const pthread_mutex_t *mutex) {
    int owner = LIBC_WORD(mutex, 1) & LIBC_OWNER_MASK;
    return owner != 0 && owner != LIBC_OWNER_MASK;
}

// A normal mutex does not know its owner.
SIGNAL_SAFE static inline pid_t libc_mutex_owner(const pthread_mutex_t *mutex) {
    return LIBC_WORD(mutex, 0) & LIBC_MUTEX_KIND_MASK ? LIBC_WORD(mutex, 1) & LIBC_OWNER_MASK : 0;
}

SIGNAL_SAFE static inline bool libc_mutex_checks_owner(const pthread_mutex_t *mutex) {
    return (LIBC_WORD(mutex, 0) & 3) != PTHREAD_MUTEX_NORMAL;
}

// The sixth word counts the locks after the first.
SIGNAL_SAFE static inline bool libc_mutex_is_nested(const pthread_mutex_t *mutex) {
    return (LIBC_WORD(mutex, 0) & 3) == PTHREAD_MUTEX_RECURSIVE && LIBC_WORD(mutex, 5) > 0;
}

SIGNAL_SAFE static inline bool libc_mutex_is_shared(const pthread_mutex_t *mutex) {
    return LIBC_WORD(mutex, 0) & (LIBC_MUTEX_ROBUST | LIBC_MUTEX_SHARED);
}

// musl has no shortcut for a host with one thread.
HOOK_SAFE static inline const char *libc_single_threaded_flag(void) {
    return NULL;
}

HOOK_SAFE static inline uintptr_t libc_own_function(void) {
    return 0;
}

SIGNAL_SAFE static inline bool libc_mutex_take_alone(pthread_mutex_t *mutex, pid_t owner) {
    (void)mutex, (void)owner;
    return false;
}

SIGNAL_SAFE static inline bool libc_mutex_release_alone(pthread_mutex_t *mutex) {
    (void)mutex;
    return false;
}

SIGNAL_SAFE static inline pid_t libc_rwlock_owner(const pthread_rwlock_t *lock) {
    (void)lock;
    return 0;
}

SIGNAL_SAFE static inline bool libc_rwlock_stops_reader(const pthread_rwlock_t *lock) {
    return (LIBC_WORD(lock, 0) & LIBC_VALUE_MASK) == LIBC_VALUE_MASK;
}

SIGNAL_SAFE static inline bool libc_rwlock_may_stop_reader(const pthread_rwlock_t *lock) {
    return libc_rwlock_stops_reader(lock);
}

SIGNAL_SAFE static inline bool libc_rwlock_has_readers(const pthread_rwlock_t *lock) {
    int holders = LIBC_WORD(lock, 0) & LIBC_VALUE_MASK;
    return holders > 1 && holders != LIBC_VALUE_MASK;
}

SIGNAL_SAFE static inline bool libc_rwlock_is_shared(const pthread_rwlock_t *lock) {
    return LIBC_WORD(lock, 2) != 0;
}

SIGNAL_SAFE static inline bool libc_rwlock_stops_writer(const pthread_rwlock_t *lock) {
    return LIBC_WORD(lock, 0) != 0;
}

SIGNAL_SAFE static inline bool libc_rwlock_has_sleepers(const pthread_rwlock_t *lock) {
    return LIBC_WORD(lock, 1) != 0;
}

// Some versions mark an empty semaphore that has had waiters with -1.
SIGNAL_SAFE static inline bool libc_semaphore_is_empty(const sem_t *semaphore) {
    int value = LIBC_WORD(semaphore, 0);
    return value == -1 || (value & LIBC_VALUE_MASK) == 0;
}

// The mask is restored where the jump lands.
SIGNAL_SAFE static inline bool libc_jump_unblocks(sigjmp_buf target, int number) {
    (void)target, (void)number;
    return false;
}
