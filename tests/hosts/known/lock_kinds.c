// Mutexes and read-write locks with every type and attribute.
// build: -fno-optimize-sibling-calls
#include "tests/hosts/known/waiters.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define HOLD (300 * MILLISECOND)

// The fourth type is glibc's adaptive one.
enum { TYPES = 4, PROTOCOLS = 3, MUTEXES = TYPES * PROTOCOLS * 2 * 2, RWLOCKS = 4 };

// False if libc has no such mutex.
static int make_mutex(pthread_mutex_t *mutex, int type, int protocol, int robust, int shared) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    return !pthread_mutexattr_settype(&attributes, type) &&
           !pthread_mutexattr_setprotocol(&attributes, protocol) &&
           !pthread_mutexattr_setrobust(&attributes, robust) &&
           !pthread_mutexattr_setpshared(&attributes, shared) &&
           !pthread_mutex_init(mutex, &attributes);
}

static int make_nth_mutex(pthread_mutex_t *mutex, int n) {
    return make_mutex(mutex, n % TYPES, n / TYPES % PROTOCOLS, n / TYPES / PROTOCOLS % 2,
                      n / TYPES / PROTOCOLS / 2);
}

static void make_nth_rwlock(pthread_rwlock_t *lock, int n) {
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setpshared(&attributes, n % 2);
#ifdef __GLIBC__
    if (n / 2)
        pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
#endif
    pthread_rwlock_init(lock, &attributes);
}

SITE void wait_for_mutex(void *mutex) {
    if (pthread_mutex_lock(mutex) == EOWNERDEAD)
        pthread_mutex_consistent(mutex);
    pthread_mutex_unlock(mutex);
}

SITE void wait_to_write(void *lock) {
    pthread_rwlock_wrlock(lock);
    pthread_rwlock_unlock(lock);
}

SITE void wait_to_read(void *lock) {
    pthread_rwlock_rdlock(lock);
    pthread_rwlock_unlock(lock);
}

static void *die_holding(void *mutex) {
    pthread_mutex_lock(mutex);
    return NULL;
}

SITE void use_alone(void) {
    pthread_mutex_t mutex;
    pthread_rwlock_t lock;
    for (int n = 0; n < MUTEXES; n++) {
        if (!make_nth_mutex(&mutex, n) || pthread_mutex_lock(&mutex) != 0)
            continue;
        if ((n % TYPES == PTHREAD_MUTEX_RECURSIVE || n % TYPES == PTHREAD_MUTEX_ERRORCHECK) &&
            pthread_mutex_lock(&mutex) == 0)
            pthread_mutex_unlock(&mutex);
        pthread_mutex_unlock(&mutex);
    }
    for (int n = 0; n < RWLOCKS; n++) {
        make_nth_rwlock(&lock, n);
        pthread_rwlock_wrlock(&lock);
#ifdef __GLIBC__
        if (pthread_rwlock_wrlock(&lock) != EDEADLK || pthread_rwlock_rdlock(&lock) != EDEADLK)
            errx(1, "a writer got in again");
#endif
        pthread_rwlock_unlock(&lock);
        pthread_rwlock_rdlock(&lock);
        wait_to_read(&lock);
        pthread_rwlock_unlock(&lock);
    }
}

static void uncontended(void) {
    pthread_mutex_t mutex;
    for (int i = 0; i < 1000; i++)
        use_alone();
    for (int i = 0; i < 200; i++) {
        make_mutex(&mutex, PTHREAD_MUTEX_RECURSIVE, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST, 0);
        pthread_join(known_start(die_holding, &mutex), NULL);
        wait_for_mutex(&mutex);
    }
}

SITE void release_mutex(pthread_mutex_t *mutex) {
    pthread_mutex_unlock(mutex);
}

SITE void release_rwlock(pthread_rwlock_t *lock) {
    pthread_rwlock_unlock(lock);
}

// A priority ceiling can be taken only under a real-time policy, which the waiters inherit.
static void contended(void) {
    static pthread_mutex_t mutexes[MUTEXES];
    static pthread_rwlock_t locks[2 * RWLOCKS];
    static struct waiter waiters[MUTEXES + 2 * RWLOCKS];
    int64_t count = 0, caused = 0, waited = 0;
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    for (int n = 0; n < MUTEXES; n++) {
        if (make_nth_mutex(&mutexes[count], n) && pthread_mutex_lock(&mutexes[count]) == 0) {
            waiter_start(&waiters[count], wait_for_mutex, &mutexes[count]);
            count++;
        }
    }
    known_report("mutexes", count);
    for (int n = 0; n < 2 * RWLOCKS; n++) {
        make_nth_rwlock(&locks[n], n / 2);
        (n % 2 ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&locks[n]);
        waiter_start(&waiters[count++], n % 2 ? wait_to_read : wait_to_write, &locks[n]);
    }
    known_sleep(HOLD);
    for (struct waiter *waiter = waiters; waiter < waiters + count; waiter++) {
        caused += known_now() - waiter->began;
        if (waiter->wait == wait_for_mutex)
            release_mutex(waiter->object);
        else
            release_rwlock(waiter->object);
    }
    pthread_setschedparam(pthread_self(), SCHED_OTHER, &(struct sched_param){0});
    for (struct waiter *waiter = waiters; waiter < waiters + count; waiter++)
        waited += waiter_join(waiter);
    known_report("locks", count);
    known_report("caused", caused);
    known_report("waited", waited);
}

SITE void *read_briefly(void *lock) {
    pthread_rwlock_rdlock(lock);
    pthread_rwlock_unlock(lock);
    return NULL;
}

SITE void *unlock_in_error(void *mutex) {
    if (pthread_mutex_unlock(mutex) != EPERM)
        errx(1, "another thread's mutex was unlocked");
    return NULL;
}

// While a waiter waits, another thread makes an unlock that lets nobody in.
static void bystanders(void) {
    static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    pthread_mutex_t mutex;
    struct waiter writer, locker;
    make_mutex(&mutex, PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_NONE, 0, 0);
    pthread_rwlock_rdlock(&lock);
    pthread_mutex_lock(&mutex);
    waiter_start(&writer, wait_to_write, &lock);
    waiter_start(&locker, wait_for_mutex, &mutex);
    known_sleep(HOLD);
    pthread_join(known_start(read_briefly, &lock), NULL);
    pthread_join(known_start(unlock_in_error, &mutex), NULL);
    known_report("release_rwlock", known_now() - writer.began);
    release_rwlock(&lock);
    known_report("release_mutex", known_now() - locker.began);
    release_mutex(&mutex);
    waiter_join(&writer);
    waiter_join(&locker);
}

SITE void give_up_waiting(void *mutex) {
    struct timespec soon = known_timespec(known_clock(CLOCK_REALTIME) + HOLD);
    if (pthread_mutex_timedlock(mutex, &soon) != ETIMEDOUT)
        errx(1, "a held mutex was taken");
}

static void impatient(void) {
    pthread_mutex_t mutex;
    struct waiter waiter = {.wait = give_up_waiting, .object = &mutex};
    make_mutex(&mutex, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST, 0);
    pthread_mutex_lock(&mutex);
    waiter.thread = known_start(waiter_run, &waiter);
    known_report("release_mutex", waiter_join(&waiter));
    release_mutex(&mutex);
}

// A child holds three locks. It releases two, and dies with the third.
static void other_process(void) {
    struct {
        pthread_mutex_t plain, robust;
        pthread_rwlock_t lock;
        atomic_int is_held, may_end;
    } *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    make_mutex(&shared->plain, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, 0, PTHREAD_PROCESS_SHARED);
    make_mutex(&shared->robust, PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST,
               PTHREAD_PROCESS_SHARED);
    make_nth_rwlock(&shared->lock, PTHREAD_PROCESS_SHARED);
    if (fork() == 0) {
        pthread_mutex_lock(&shared->plain);
        pthread_mutex_lock(&shared->robust);
        pthread_rwlock_wrlock(&shared->lock);
        for (shared->is_held = 1; !shared->may_end;)
            known_sleep(MILLISECOND);
        pthread_mutex_unlock(&shared->plain);
        pthread_rwlock_unlock(&shared->lock);
        _exit(0);
    }
    while (!shared->is_held)
        known_sleep(MILLISECOND);
    struct waiter waiters[3];
    waiter_start(&waiters[0], wait_for_mutex, &shared->plain);
    waiter_start(&waiters[1], wait_for_mutex, &shared->robust);
    waiter_start(&waiters[2], wait_to_read, &shared->lock);
    known_sleep(HOLD);
    shared->may_end = 1;
    wait(NULL);
    known_report("waited",
                 waiter_join(&waiters[0]) + waiter_join(&waiters[1]) + waiter_join(&waiters[2]));
}

int main(void) {
    static const struct scene scenes[] = {{"uncontended", uncontended},
                                          {"contended", contended},
                                          {"bystanders", bystanders},
                                          {"impatient", impatient},
                                          {"other_process", other_process}};
    return known_serve(scenes, COUNT(scenes));
}
