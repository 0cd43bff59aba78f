// Waits of every kind, timed by the threads that wait.
// build: -fno-optimize-sibling-calls
#include "tests/hosts/known/known.h"

#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <threads.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the macros take statements and define functions

enum { WAITERS = 5 };

// One holder keeps five waiters waiting for a second.
struct stage {
    const char *waiter_name, *holder_name;
    void (*take)(struct stage *), (*wait)(struct stage *), (*release)(struct stage *);
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    pthread_cond_t cond;
    pthread_barrier_t barrier;
    mtx_t mtx;
    cnd_t cnd;
    sem_t semaphore;
    pthread_t joinable[WAITERS];
    atomic_int open, arrived, joined;
    struct timespec far, far_monotonic;
    _Atomic int64_t began, ended;
};

SITE void *await_opening(void *stage) {
    while (!((struct stage *)stage)->open)
        known_sleep(5 * MILLISECOND);
    return NULL;
}

static void release_for_a_moment(struct stage *s) {
    struct timespec soon = known_timespec(known_clock(CLOCK_REALTIME) + 200 * MILLISECOND);
    pthread_cond_timedwait(&s->cond, &s->mutex, &soon);
}

// clang-format off
#define LOCK pthread_mutex_lock(&s->mutex)
#define UNLOCK pthread_mutex_unlock(&s->mutex)
#define WRITE pthread_rwlock_wrlock(&s->rwlock)
#define READ pthread_rwlock_rdlock(&s->rwlock)
#define LEAVE pthread_rwlock_unlock(&s->rwlock)
#define FIVE(step) for (int i = 0; i < WAITERS; i++) step
#define MUTEX(KIND, name, call) KIND(name, LOCK, call; UNLOCK, UNLOCK)
#define RWLOCK(KIND, name, take, call) KIND(name, take, call; LEAVE, LEAVE)
#define MTX(KIND, name, call) \
    KIND(name, mtx_lock(&s->mtx), call; mtx_unlock(&s->mtx), mtx_unlock(&s->mtx))
#define COND(KIND, name, call) KIND(name, , LOCK; while (!s->open) call; UNLOCK, \
    LOCK; s->open = 1; UNLOCK; pthread_cond_broadcast(&s->cond))
#define CND(KIND, name, call) KIND(name, , \
    mtx_lock(&s->mtx); while (!s->open) call; mtx_unlock(&s->mtx), \
    mtx_lock(&s->mtx); s->open = 1; mtx_unlock(&s->mtx); cnd_broadcast(&s->cnd))
#define SEMAPHORE(KIND, name, call) KIND(name, , call, FIVE(sem_post(&s->semaphore)))
#define MONOTONIC CLOCK_MONOTONIC, &s->far_monotonic

// KIND(name, what the holder does first, how the others wait, how the holder lets them go)
#define KINDS(KIND) \
    MUTEX(KIND, mutex, LOCK) \
    MUTEX(KIND, mutex_timed, pthread_mutex_timedlock(&s->mutex, &s->far)) \
    MUTEX(KIND, mutex_clock, pthread_mutex_clocklock(&s->mutex, MONOTONIC)) \
    MTX(KIND, mutex_c11, mtx_lock(&s->mtx)) \
    MTX(KIND, mutex_c11_timed, mtx_timedlock(&s->mtx, &s->far)) \
    KIND(mutex_left_by_cond, LOCK, LOCK; UNLOCK, release_for_a_moment(s)) \
    RWLOCK(KIND, rwlock_read, WRITE, READ) \
    RWLOCK(KIND, rwlock_read_timed, WRITE, pthread_rwlock_timedrdlock(&s->rwlock, &s->far)) \
    RWLOCK(KIND, rwlock_read_clock, WRITE, pthread_rwlock_clockrdlock(&s->rwlock, MONOTONIC)) \
    RWLOCK(KIND, rwlock_write, READ, WRITE) \
    RWLOCK(KIND, rwlock_write_timed, WRITE, pthread_rwlock_timedwrlock(&s->rwlock, &s->far)) \
    RWLOCK(KIND, rwlock_write_clock, READ, pthread_rwlock_clockwrlock(&s->rwlock, MONOTONIC)) \
    COND(KIND, cond, pthread_cond_wait(&s->cond, &s->mutex)) \
    COND(KIND, cond_timed, pthread_cond_timedwait(&s->cond, &s->mutex, &s->far)) \
    COND(KIND, cond_clock, pthread_cond_clockwait(&s->cond, &s->mutex, MONOTONIC)) \
    CND(KIND, cond_c11, cnd_wait(&s->cnd, &s->mtx)) \
    CND(KIND, cond_c11_timed, cnd_timedwait(&s->cnd, &s->mtx, &s->far)) \
    SEMAPHORE(KIND, semaphore, sem_wait(&s->semaphore)) \
    SEMAPHORE(KIND, semaphore_timed, sem_timedwait(&s->semaphore, &s->far)) \
    SEMAPHORE(KIND, semaphore_clock, sem_clockwait(&s->semaphore, MONOTONIC)) \
    KIND(barrier, , pthread_barrier_wait(&s->barrier), pthread_barrier_wait(&s->barrier)) \
    KIND(join, FIVE(s->joinable[i] = known_start(await_opening, s)), \
        pthread_join(s->joinable[s->joined++], NULL), s->open = 1) \
    KIND(futex, , while (!s->open) syscall(SYS_futex, &s->open, FUTEX_WAIT_PRIVATE, 0, NULL), \
        s->open = 1; syscall(SYS_futex, &s->open, FUTEX_WAKE_PRIVATE, WAITERS))

#define DEFINE(name, taking, waiting, releasing) \
    SITE void take_##name(struct stage *s) { KEEP(s); taking; } \
    SITE void wait_##name(struct stage *s) { waiting; } \
    SITE void release_##name(struct stage *s) { releasing; }
#define ENTRY(name, ...) {.waiter_name = "wait_" #name, .holder_name = "release_" #name, \
    .take = take_##name, .wait = wait_##name, .release = release_##name},

// NOLINTBEGIN(bugprone-spuriously-wake-up-functions,cert-con36-c,cert-con54-cpp)
KINDS(DEFINE)
// NOLINTEND(bugprone-spuriously-wake-up-functions,cert-con36-c,cert-con54-cpp)
static struct stage stages[] = {KINDS(ENTRY)};
// clang-format on

SITE void *waiter(void *stage) {
    struct stage *s = stage;
    s->began += known_now();
    s->arrived++;
    s->wait(s);
    s->ended += known_now();
    return NULL;
}

SITE void *holder(void *stage) {
    struct stage *s = stage;
    pthread_barrier_init(&s->barrier, NULL, WAITERS + 1);
    mtx_init(&s->mtx, mtx_timed);
    cnd_init(&s->cnd);
    sem_init(&s->semaphore, 0, 0);
    s->far = known_timespec(known_clock(CLOCK_REALTIME) + 100 * SECOND);
    s->far_monotonic = known_timespec(known_now() + 100 * SECOND);

    pthread_t waiters[WAITERS];
    s->take(s);
    FIVE(waiters[i] = known_start(waiter, s));
    while (s->arrived < WAITERS)
        known_sleep(MILLISECOND);
    known_sleep(SECOND);
    int64_t released = known_now();
    s->release(s);
    if (s->release == release_mutex_left_by_cond)
        UNLOCK;
    FIVE(pthread_join(waiters[i], NULL));
    known_report(s->holder_name, released * WAITERS - s->began);
    known_report(s->waiter_name, s->ended - s->began);
    return NULL;
}

static void every_kind(void) {
    pthread_t holders[COUNT(stages)];
    for (size_t i = 0; i < COUNT(stages); i++)
        holders[i] = known_start(holder, &stages[i]);
    for (size_t i = 0; i < COUNT(stages); i++)
        pthread_join(holders[i], NULL);
}

static void on_threads(void *(*run)(void *), int count) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++)
        threads[i] = known_start(run, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static pthread_mutex_t hot = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int64_t waited, waits, caused, released, held_briefly, held_long, longest;

// The pause lets a waiter in, where glibc would hand the lock straight back to this thread.
static inline void hold(int64_t nanoseconds, _Atomic int64_t *held) {
    int64_t asked = known_now();
    pthread_mutex_lock(&hot);
    int64_t taken = known_now();
    known_sleep(nanoseconds);
    // From here on the delay was the scheduler's doing, and no other holder's.
    int64_t free_since = released > asked ? released : asked;
    waited += taken - asked;
    caused += free_since - asked;
    released = known_now();
    *held += released - free_since;
    longest = released - free_since > longest ? released - free_since : longest;
    pthread_mutex_unlock(&hot);
    known_sleep(MILLISECOND / 10);
}

SITE void hold_briefly(void) {
    hold(MILLISECOND / 4, &held_briefly);
}

SITE void hold_long(void) {
    hold(MILLISECOND, &held_long);
}

SITE void *take_turns(void *unused) {
    for (int i = 0; i < 150; i++) {
        hold_briefly();
        hold_long();
    }
    return unused;
}

static void busy_lock(void) {
    waited = caused = held_briefly = held_long = longest = 0;
    on_threads(take_turns, 6);
    known_report("waited", waited);
    known_report("caused", caused);
    known_report("hold_briefly", held_briefly);
    known_report("hold_long", held_long);
    known_report("longest", longest);
}

SITE void *wait_briefly(void *unused) {
    sem_t never;
    sem_init(&never, 0, 0);
    for (int i = 0; i < 1000; i++, waits++) {
        int64_t start = known_now();
        struct timespec soon = known_timespec(start + MILLISECOND / 5);
        sem_clockwait(&never, CLOCK_MONOTONIC, &soon);
        waited += known_now() - start;
    }
    return unused;
}

static void short_waits(void) {
    waited = waits = 0;
    on_threads(wait_briefly, 16);
    known_report("waited", waited);
    known_report("waits", waits);
}

enum { RALLIES = 100000 };
static sem_t turns[2];

SITE void wait_for_turn(sem_t *turn) {
    int64_t start = known_now();
    sem_wait(turn);
    waited += known_now() - start;
}

SITE void *return_each_turn(void *unused) {
    for (int i = 0; i < RALLIES; i++) {
        wait_for_turn(&turns[1]);
        sem_post(&turns[0]);
    }
    return unused;
}

// Each of these waits is over at once.
SITE void wait_in_vain(int times) {
    while (times-- > 0)
        syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 1, NULL);
}

SITE void wait_once(void) {
    int64_t start = known_now();
    syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, 300 * MILLISECOND});
    known_report("wait_once", known_now() - start);
}

static void storm(void) {
    waited = 0;
    sem_init(&turns[0], 0, 0);
    sem_init(&turns[1], 0, 0);
    pthread_t other = known_start(return_each_turn, NULL);
    for (int i = 0; i < RALLIES; i++) {
        sem_post(&turns[1]);
        wait_for_turn(&turns[0]);
    }
    pthread_join(other, NULL);
    wait_in_vain(RALLIES);
    wait_once();
    known_report("wait_for_turn", waited);
    known_report("wait_in_vain", RALLIES);
}

SITE void uncontended(void) {
    static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
    for (int i = 0; i < 100000; i++) {
        pthread_mutex_lock(&hot);
        pthread_mutex_unlock(&hot);
        pthread_rwlock_rdlock(&shared);
        pthread_rwlock_unlock(&shared);
    }
}

// A thread that was waiting for `hot` is got out of the wait by a signal, or only disturbed.
static sigjmp_buf escape;
static atomic_int is_waiting, has_left, may_end;
static _Atomic int64_t wait_began;

static void wait_for_hot(void) {
    wait_began = known_now();
    is_waiting = 1;
    pthread_mutex_lock(&hot);
    pthread_mutex_unlock(&hot);
}

static void jump_out(int number) {
    siglongjmp(escape, number);
}

static void nap(int number) {
    (void)number;
    poll(NULL, 0, 1);
}

SITE void *wait_to_the_end(void *unused) {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c)
    wait_for_hot();
    return unused;
}

SITE void *wait_and_go_on(void *depth) {
    if (!sigsetjmp(escape, 1))
        wait_for_hot();
    char frames[(size_t)depth];
    memset(frames, 0, sizeof frames);
    KEEP(frames);
    for (; !may_end; has_left = 1)
        known_sleep(MILLISECOND);
    return NULL;
}

static pthread_t start_waiter(void *(*run)(void *), size_t depth) {
    is_waiting = has_left = may_end = 0;
    pthread_t thread = known_start(run, (void *)depth);
    while (!is_waiting)
        known_sleep(MILLISECOND);
    known_sleep(200 * MILLISECOND);
    return thread;
}

static void release_to(pthread_t waiter) {
    known_sleep(500 * MILLISECOND);
    known_report("caused", known_now() - wait_began);
    pthread_mutex_unlock(&hot);
    pthread_join(waiter, NULL);
}

static void cancelled_waiter(void) {
    pthread_mutex_lock(&hot);
    pthread_t gone = start_waiter(wait_to_the_end, 0);
    pthread_cancel(gone);
    pthread_join(gone, NULL);
    release_to(start_waiter(wait_to_the_end, 0));
}

static void jump_to_depth(size_t depth) {
    signal(SIGUSR1, jump_out);
    pthread_mutex_lock(&hot);
    pthread_t gone = start_waiter(wait_and_go_on, depth);
    pthread_kill(gone, SIGUSR1);
    while (!has_left)
        known_sleep(MILLISECOND);
    release_to(start_waiter(wait_to_the_end, 0));
    may_end = 1;
    pthread_join(gone, NULL);
}

static void jumping_waiter(void) {
    jump_to_depth(1);
}

static void waiter_that_goes_deeper(void) {
    jump_to_depth(16384);
}

static void disturbed_waiter(void) {
    signal(SIGUSR1, nap);
    pthread_mutex_lock(&hot);
    pthread_t waiter = start_waiter(wait_to_the_end, 0);
    pthread_kill(waiter, SIGUSR1);
    release_to(waiter);
}

// NOLINTEND(bugprone-macro-parentheses)

int main(void) {
    static const struct scene scenes[] = {{"kinds", every_kind},
                                          {"busy", busy_lock},
                                          {"short", short_waits},
                                          {"cancelled", cancelled_waiter},
                                          {"jumps", jumping_waiter},
                                          {"jumps_and_goes_deeper", waiter_that_goes_deeper},
                                          {"disturbed", disturbed_waiter},
                                          {"uncontended", uncontended},
                                          {"storm", storm}};
    return known_serve(scenes, COUNT(scenes));
}
