// Waits that go on from one scene until another ends them.
// build: -fno-optimize-sibling-calls
#include "tests/hosts/known/waiters.h"

#include <poll.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/eventfd.h>

enum { WAITERS = 5, POOL = 200 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static struct waiter waiters[WAITERS], pool[POOL];
static pthread_t holder;
static int alarm_clock;
static atomic_int is_held, may_end, has_left;
static _Atomic int64_t released;

SITE void queue_up(void *mutex) {
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
}

SITE void queue_to_write(void *rwlock) {
    pthread_rwlock_wrlock(rwlock);
    pthread_rwlock_unlock(rwlock);
}

SITE void *sleep_with_lock(void *unused) {
    pthread_mutex_lock(&lock);
    is_held = 1;
    eventfd_read(alarm_clock, &(eventfd_t){0});
    released = known_now();
    pthread_mutex_unlock(&lock);
    return unused;
}

SITE void *compute_with_lock(void *unused) {
    pthread_mutex_lock(&lock);
    for (is_held = 1; !may_end;)
        ;
    released = known_now();
    pthread_mutex_unlock(&lock);
    return unused;
}

SITE void *sleep_with_read_lock(void *unused) {
    pthread_rwlock_rdlock(&shared);
    is_held = 1;
    eventfd_read(alarm_clock, &(eventfd_t){0});
    released = known_now();
    pthread_rwlock_unlock(&shared);
    return unused;
}

static void start_holder(void *(*hold)(void *)) {
    is_held = may_end = 0;
    alarm_clock = eventfd(0, 0);
    holder = known_start(hold, NULL);
    while (!is_held)
        known_sleep(MILLISECOND);
}

static void jam(void *(*hold)(void *), void (*queue)(void *), void *object) {
    start_holder(hold);
    for (int i = 0; i < WAITERS; i++)
        waiter_start(&waiters[i], queue, object);
    known_sleep(200 * MILLISECOND);
}

static void sleeping_holder(void) {
    jam(sleep_with_lock, queue_up, &lock);
}

static void computing_holder(void) {
    jam(compute_with_lock, queue_up, &lock);
}

static void reading_holder(void) {
    jam(sleep_with_read_lock, queue_to_write, &shared);
}

static void so_far(void) {
    int64_t waited = 0;
    for (int i = 0; i < WAITERS; i++)
        waited += known_now() - waiters[i].began;
    known_report("waited", waited);
}

static void let_go(void) {
    int64_t waited = 0, caused = 0;
    may_end = 1;
    eventfd_write(alarm_clock, 1);
    pthread_join(holder, NULL);
    for (int i = 0; i < WAITERS; i++) {
        waited += waiter_join(&waiters[i]);
        caused += released - waiters[i].began;
    }
    known_report("waited", waited);
    known_report("caused", caused);
}

// Each wait is long enough to be counted while it lasts, and ends at a moment of its own.
SITE void wait_again_and_again(void *times) {
    for (int i = 0; i < *(int *)times; i++) {
        struct timespec soon =
            known_timespec(known_clock(CLOCK_REALTIME) + (55 + i % 20) * MILLISECOND);
        sem_timedwait(&semaphore, &soon);
    }
}

static void many_ends(void) {
    int times = 30;
    int64_t waited = 0;
    for (int i = 0; i < 3; i++)
        waiter_start(&waiters[i], wait_again_and_again, &times);
    for (int i = 0; i < 3; i++)
        waited += waiter_join(&waiters[i]);
    known_report("waited", waited);
    known_report("waits", 3L * times);
}

SITE void lock_then_other(void *unused) {
    pthread_mutex_lock(&lock);
    sem_wait(&semaphore);
    pthread_mutex_lock(&other);
    KEEP(unused);
}

SITE void other_then_lock(void *unused) {
    pthread_mutex_lock(&other);
    pthread_mutex_lock(&lock);
    KEEP(unused);
}

static void deadlock(void) {
    waiter_start(&waiters[0], lock_then_other, NULL);
    waiter_start(&waiters[1], other_then_lock, NULL);
    sem_post(&semaphore);
    do
        known_sleep(300 * MILLISECOND);
    while (!waiter_is_asleep(&waiters[0]));
    known_sleep(300 * MILLISECOND);
}

static atomic_int has_work;

SITE void wait_for_work(void *unused) {
    pthread_mutex_lock(&other);
    while (!has_work)
        pthread_cond_wait(&condition, &other);
    pthread_mutex_unlock(&other);
    KEEP(unused);
}

SITE void wait_for_reply(void *unused) {
    sem_wait(&semaphore);
    KEEP(unused);
}

static void start_pool(void) {
    static struct waiter alone;
    for (int i = 0; i < POOL; i++)
        waiter_start(&pool[i], wait_for_work, NULL);
    waiter_start(&alone, wait_for_reply, NULL);
}

static void end_pool(void) {
    int64_t waited = 0;
    pthread_mutex_lock(&other);
    has_work = 1;
    pthread_mutex_unlock(&other);
    pthread_cond_broadcast(&condition);
    for (int i = 0; i < POOL; i++)
        waited += waiter_join(&pool[i]);
    known_report("waited", waited);
}

static sigjmp_buf escape;

static void jump_out(int number) {
    siglongjmp(escape, number);
}

// So deep that the frame of the wait is not written over once the thread has left it.
SITE void queue_up_far_down(void) {
    char frames[32768];
    KEEP(frames);
    queue_up(&lock);
}

SITE void queue_up_and_leave(void *unused) {
    if (!sigsetjmp(escape, 1))
        queue_up_far_down();
    has_left = 1;
    syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
    KEEP(unused);
}

SITE void queue_up_until_cancelled(void *unused) {
    sem_wait(&semaphore);
    KEEP(unused);
}

static void start_leavers(void) {
    signal(SIGUSR1, jump_out);
    start_holder(sleep_with_lock);
    waiter_start(&waiters[0], queue_up_and_leave, NULL);
    waiter_start(&waiters[1], queue_up_until_cancelled, NULL);
    known_sleep(200 * MILLISECOND);
}

static void leave(void) {
    pthread_kill(waiters[0].thread, SIGUSR1);
    pthread_cancel(waiters[1].thread);
    pthread_join(waiters[1].thread, NULL);
    while (!has_left)
        known_sleep(MILLISECOND);
}

static void fork_idle_child(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(poll(&(struct pollfd){STDIN_FILENO, 0, 0}, 1, -1));
    known_report("child", child);
}

int main(void) {
    static const struct scene scenes[] = {{"sleeping_holder", sleeping_holder},
                                          {"computing_holder", computing_holder},
                                          {"reading_holder", reading_holder},
                                          {"so_far", so_far},
                                          {"let_go", let_go},
                                          {"many_ends", many_ends},
                                          {"deadlock", deadlock},
                                          {"start_pool", start_pool},
                                          {"end_pool", end_pool},
                                          {"start_leavers", start_leavers},
                                          {"leave", leave},
                                          {"fork", fork_idle_child}};
    sem_init(&semaphore, 0, 0);
    return known_serve(scenes, COUNT(scenes));
}
