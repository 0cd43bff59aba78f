// Depends on the exact answers of every kind of lock, contended or not.

#include <linux/futex.h>
#include <semaphore.h>
#include <threads.h>

#include "tests/hosts/hazards/hazard.h"

static struct shared {
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    sem_t semaphore;
    uint32_t word;
    long counter;
} * shared;

static void initialize(int type, int robustness, int protocol, int sharing) {
    pthread_mutexattr_t attributes;
    CHECK(pthread_mutexattr_init(&attributes) == 0);
    CHECK(pthread_mutexattr_settype(&attributes, type) == 0);
    CHECK(pthread_mutexattr_setrobust(&attributes, robustness) == 0);
    CHECK(pthread_mutexattr_setprotocol(&attributes, protocol) == 0);
    CHECK(pthread_mutexattr_setpshared(&attributes, sharing) == 0);
    CHECK(pthread_mutex_init(&shared->mutex, &attributes) == 0);
}

static void increment_slowly(void) {
    long before = shared->counter;
    hazard_work();
    sched_yield();
    shared->counter = before + 1;
}

static void *count_under_mutex(void *unused) {
    for (int round = 0; round < 5; round++) {
        CHECK(pthread_mutex_lock(&shared->mutex) == 0);
        increment_slowly();
        CHECK(pthread_mutex_unlock(&shared->mutex) == 0);
    }
    return unused;
}

static void *count_under_rwlock(void *unused) {
    for (int round = 0; round < 5; round++) {
        CHECK(pthread_rwlock_wrlock(&shared->rwlock) == 0);
        CHECK(pthread_rwlock_rdlock(&shared->rwlock) == EDEADLK);
        increment_slowly();
        CHECK(pthread_rwlock_unlock(&shared->rwlock) == 0);
        CHECK(pthread_rwlock_rdlock(&shared->rwlock) == 0);
        CHECK(pthread_rwlock_trywrlock(&shared->rwlock) == EBUSY);
        struct timespec soon = hazard_deadline(CLOCK_REALTIME, 20);
        CHECK(pthread_rwlock_timedwrlock(&shared->rwlock, &soon) == ETIMEDOUT);
        CHECK(pthread_rwlock_unlock(&shared->rwlock) == 0);
    }
    return unused;
}

static void *count_under_semaphore(void *unused) {
    for (int round = 0; round < 5; round++) {
        CHECK(sem_wait(&shared->semaphore) == 0);
        FAILS_WITH(sem_trywait(&shared->semaphore), EAGAIN);
        FAILS_WITH(sem_timedwait(&shared->semaphore, &(struct timespec){0, -1}), EINVAL);
        increment_slowly();
        CHECK(sem_post(&shared->semaphore) == 0);
    }
    return unused;
}

// As Rust's locks do. The bit set is the sixth argument, which a careless hook would drop.
static void *count_under_futex(void *unused) {
    for (int round = 0; round < 5; round++) {
        while (__atomic_exchange_n(&shared->word, 1, __ATOMIC_ACQUIRE)) {
            long result = syscall(SYS_futex, &shared->word, FUTEX_WAIT_BITSET, 1, NULL, NULL, 4);
            CHECK(result == 0 || errno == EAGAIN);
        }
        increment_slowly();
        STORE(shared->word, 0);
        CHECK(syscall(SYS_futex, &shared->word, FUTEX_WAKE_BITSET, 9, NULL, NULL, 3) == 0);
        CHECK(syscall(SYS_futex, &shared->word, FUTEX_WAKE_BITSET, 9, NULL, NULL, 4) >= 0);
    }
    return unused;
}

static void contend(void *(*count)(void *)) {
    shared->counter = 0;
    pthread_t threads[] = {hazard_spawn(count, NULL), hazard_spawn(count, NULL)};
    count(NULL);
    hazard_join(threads[0]);
    hazard_join(threads[1]);
    CHECK(shared->counter == 15);
}

// With one thread, a lock call leaves a mutex as libc's own trylock does. The mutex is still held
// when the first thread starts.
static void use_alone(void) {
    static const int types[] = {PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK,
                                PTHREAD_MUTEX_DEFAULT};
    pthread_mutex_t *mutex = &shared->mutex;
    char unlocked[sizeof(pthread_mutex_t)], locked[sizeof(pthread_mutex_t)];
    for (size_t i = 0; i <= sizeof types / sizeof *types; i++) {
        if (i < sizeof types / sizeof *types)
            initialize(types[i], PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE, PTHREAD_PROCESS_PRIVATE);
        else
            CHECK(pthread_mutex_init(mutex, NULL) == 0);
        CHECK(pthread_mutex_trylock(mutex) == 0);
        memcpy(locked, (char *)mutex, sizeof locked);
        CHECK(mtx_unlock((mtx_t *)mutex) == thrd_success);
        memcpy(unlocked, (char *)mutex, sizeof unlocked);
        CHECK(pthread_mutex_lock(mutex) == 0 && memcmp(locked, (char *)mutex, sizeof locked) == 0);
        CHECK(pthread_mutex_unlock(mutex) == 0 &&
              memcmp(unlocked, (char *)mutex, sizeof unlocked) == 0);
    }
    CHECK(pthread_mutex_lock(mutex) == 0);
    pthread_t other = hazard_spawn(count_under_mutex, NULL);
    usleep(20000);
    CHECK(shared->counter == 0 && pthread_mutex_unlock(mutex) == 0);
    hazard_join(other);
    CHECK(shared->counter == 5 && pthread_mutex_destroy(mutex) == 0);
}

static void *fail_to_take(void *unused) {
    struct timespec soon = hazard_deadline(CLOCK_REALTIME, 100);
    CHECK(pthread_mutex_trylock(&shared->mutex) == EBUSY);
    CHECK(pthread_mutex_timedlock(&shared->mutex, &soon) == ETIMEDOUT);
    CHECK(pthread_mutex_unlock(&shared->mutex) == EPERM);
    return unused;
}

static void use_owned(int type, int protocol, int second_lock) {
    initialize(type, PTHREAD_MUTEX_STALLED, protocol, PTHREAD_PROCESS_PRIVATE);
    CHECK(pthread_mutex_unlock(&shared->mutex) == EPERM);
    CHECK(pthread_mutex_lock(&shared->mutex) == 0);
    CHECK(pthread_mutex_lock(&shared->mutex) == second_lock);
    hazard_join(hazard_spawn(fail_to_take, NULL));
    CHECK(second_lock || pthread_mutex_unlock(&shared->mutex) == 0);
    CHECK(pthread_mutex_unlock(&shared->mutex) == 0);
    contend(count_under_mutex);
    CHECK(pthread_mutex_destroy(&shared->mutex) == 0);
}

static void *die_holding(void *unused) {
    CHECK(pthread_mutex_lock(&shared->mutex) == 0);
    STORE(shared->counter, -1);
    usleep(500);
    return unused;
}

static void use_robust(void) {
    initialize(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_NONE,
               PTHREAD_PROCESS_PRIVATE);
    for (int repair = 1; repair >= 0; repair--) {
        STORE(shared->counter, 0);
        pthread_t thread = hazard_spawn(die_holding, NULL);
        while (LOAD(shared->counter) == 0)
            sched_yield();
        CHECK(pthread_mutex_lock(&shared->mutex) == EOWNERDEAD);
        CHECK(!repair || pthread_mutex_consistent(&shared->mutex) == 0);
        CHECK(pthread_mutex_unlock(&shared->mutex) == 0);
        hazard_join(thread);
    }
    CHECK(pthread_mutex_lock(&shared->mutex) == ENOTRECOVERABLE);
}

static void use_across_processes(void) {
    initialize(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE,
               PTHREAD_PROCESS_SHARED);
    shared->counter = 0;
    pid_t child = fork();
    count_under_mutex(NULL);
    if (child == 0)
        _exit(0);
    CHECK(hazard_wait(child) == 0 && shared->counter == 10);
}

static void *take_and_unmap(void *mutex) {
    CHECK(pthread_mutex_lock(mutex) == 0 && pthread_mutex_unlock(mutex) == 0);
    CHECK(pthread_mutex_destroy(mutex) == 0 && munmap(mutex, 4096) == 0);
    return NULL;
}

// POSIX lets the next owner destroy a mutex before the previous owner's unlock has returned.
static void hand_over_for_destruction(void) {
    pthread_mutex_t *mutex = (pthread_mutex_t *)hazard_map(4096, PROT_READ | PROT_WRITE);
    CHECK(pthread_mutex_init(mutex, NULL) == 0 && pthread_mutex_lock(mutex) == 0);
    pthread_t thread = hazard_spawn(take_and_unmap, mutex);
    hazard_work();
    usleep(50);
    CHECK(pthread_mutex_unlock(mutex) == 0);
    hazard_join(thread);
}

static void use_mutex_kinds(void) {
    use_owned(PTHREAD_MUTEX_RECURSIVE, PTHREAD_PRIO_NONE, 0);
    use_owned(PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_NONE, EDEADLK);
    use_owned(PTHREAD_MUTEX_ERRORCHECK, PTHREAD_PRIO_INHERIT, EDEADLK);
    use_robust();
    use_across_processes();
    hazard_work_a_while();
}

static void use_other_locks(void) {
    contend(count_under_rwlock);
    contend(count_under_semaphore);
    contend(count_under_futex);
    hazard_work_a_while();
}

int main(int count, char **arguments) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED && sem_init(&shared->semaphore, 0, 1) == 0);
    CHECK(pthread_rwlock_init(&shared->rwlock, NULL) == 0);
    use_alone();
    hazard_begin(count, arguments);
    hazard_repeat(hazard_is("mutex_kinds")   ? use_mutex_kinds
                  : hazard_is("other_locks") ? use_other_locks
                                             : hand_over_for_destruction);
    return hazard_end();
}
