// Lets the lock tests' host build on a libc that lacks the newer ways to wait, by spelling each as
// an older one.
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#ifdef __GLIBC__
#define mtx_t pthread_mutex_t
#define mtx_init(mutex, kind) pthread_mutex_init(mutex, NULL)
#define mtx_lock pthread_mutex_lock
#define mtx_timedlock pthread_mutex_timedlock
#define mtx_unlock pthread_mutex_unlock
#define cnd_t pthread_cond_t
#define cnd_init(condition) pthread_cond_init(condition, NULL)
#define cnd_wait pthread_cond_wait
#define cnd_timedwait pthread_cond_timedwait
#define cnd_broadcast pthread_cond_broadcast
#else
#include_next <threads.h>
#endif

static inline const struct timespec *in_real_time(clockid_t clock, const struct timespec *when) {
    static __thread struct timespec real;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &real);
    clock_gettime(clock, &now);
    long nanoseconds = real.tv_nsec + when->tv_nsec - now.tv_nsec + 1000000000;
    real.tv_sec += when->tv_sec - now.tv_sec + nanoseconds / 1000000000 - 1;
    real.tv_nsec = nanoseconds % 1000000000;
    return &real;
}

#define pthread_mutex_clocklock(m, ...) pthread_mutex_timedlock(m, in_real_time(__VA_ARGS__))
#define pthread_rwlock_clockrdlock(l, ...) pthread_rwlock_timedrdlock(l, in_real_time(__VA_ARGS__))
#define pthread_rwlock_clockwrlock(l, ...) pthread_rwlock_timedwrlock(l, in_real_time(__VA_ARGS__))
#define pthread_cond_clockwait(c, m, ...) pthread_cond_timedwait(c, m, in_real_time(__VA_ARGS__))
#define sem_clockwait(s, ...) sem_timedwait(s, in_real_time(__VA_ARGS__))
