// Named threads that stay in known states: waiting, computing, or deadlocked.
// build: -fno-optimize-sibling-calls -rdynamic
#include "tests/hosts/known/known.h"

#include <malloc.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/syscall.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the macros take statements and define functions

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static sem_t empty;
static int quiet_pipe[2];

// None of these waits ever ends, so a thread that gets past one was woken by the shim.
#define WAITER(name, call)                                                                         \
    SITE void *in_##name(void *unused) {                                                           \
        known_name(#name);                                                                         \
        KEEP(call);                                                                                \
        errx(1, "%s was woken, with %p", #name, unused);                                           \
    }

static int wait_for_queue(void) {
    pthread_mutex_lock(&queue_lock);
    // NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions,cert-con36-c,cert-con54-cpp)
    return pthread_cond_wait(&never, &queue_lock);
}

WAITER(mutex, pthread_mutex_lock(&table_lock)) // here: mutex
WAITER(rdlock, pthread_rwlock_rdlock(&index_lock))
WAITER(wrlock, pthread_rwlock_wrlock(&index_lock))
WAITER(cond, wait_for_queue())
WAITER(semaphore, sem_wait(&empty))
WAITER(sleep, sleep(1000))
WAITER(poll, poll(&(struct pollfd){quiet_pipe[0], POLLIN, 0}, 1, -1))
WAITER(epoll, epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1))
WAITER(select, select(0, NULL, NULL, NULL, NULL))
WAITER(read, read(quiet_pipe[0], &(char){0}, 1))
WAITER(pause, pause())

SITE void start_waiters(void) {
    void *(*const waiters[])(void *) = {in_mutex,     in_rdlock, in_wrlock, in_cond,
                                        in_semaphore, in_sleep,  in_poll,   in_epoll,
                                        in_select,    in_read,   in_pause};
    if (pipe(quiet_pipe) != 0)
        err(1, "pipe");
    sem_init(&empty, 0, 0);
    pthread_mutex_lock(&table_lock);
    pthread_rwlock_wrlock(&index_lock);
    for (size_t i = 0; i < COUNT(waiters); i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, waiters[i], NULL); // here: create
    }
    known_report("table_lock", (int64_t)(uintptr_t)&table_lock);
}

SITE void *in_spin(void *unused) {
    known_name("spin");
    known_burn(CLOCK_MONOTONIC, INT64_MAX);
    return unused;
}

SITE void start_spinner(void) {
    known_start(in_spin, NULL);
}

static pthread_mutex_t apples = PTHREAD_MUTEX_INITIALIZER, pears = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t plums = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_hold_one;

#define CROSSER(name, first, second)                                                               \
    SITE void *name(void *unused) {                                                                \
        known_name(#name);                                                                         \
        pthread_mutex_lock(&(first));                                                              \
        pthread_barrier_wait(&all_hold_one);                                                       \
        pthread_mutex_lock(&(second));                                                             \
        return unused;                                                                             \
    }
CROSSER(apples_pears, apples, pears) // here: apples_pears
CROSSER(pears_apples, pears, apples) // here: pears_apples
CROSSER(pears_plums, pears, plums)   // here: pears_plums
CROSSER(plums_apples, plums, apples) // here: plums_apples
WAITER(bystander, pthread_mutex_lock(&apples))

static void deadlock_two(void) {
    pthread_barrier_init(&all_hold_one, NULL, 3);
    known_start(apples_pears, NULL);
    known_start(pears_apples, NULL);
    pthread_barrier_wait(&all_hold_one);
    known_start(in_bystander, NULL);
}

static void deadlock_three(void) {
    pthread_barrier_init(&all_hold_one, NULL, 4);
    known_start(apples_pears, NULL);
    known_start(pears_plums, NULL);
    known_start(plums_apples, NULL);
    pthread_barrier_wait(&all_hold_one);
    known_start(in_bystander, NULL);
}

WAITER(malloc, (sem_wait(&empty), malloc(5000)))

SITE ssize_t write_never(void *cookie, const char *text, size_t size) {
    KEEP(cookie);
    KEEP(text);
    sem_post(&empty);
    puts("");
    pause();
    return (ssize_t)size;
}

// malloc_stats prints while it holds the allocator's lock, and this stream never returns.
SITE void jam_malloc(void) {
    sem_init(&empty, 0, 0);
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 1);
    known_start(in_malloc, NULL);
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_never});
    setbuf(stderr, NULL);
    malloc_stats();
#endif
}

static void undumpable(void) {
    if ((geteuid() == 0 && setuid(65534) != 0) || prctl(PR_SET_DUMPABLE, 0) != 0)
        err(1, "setuid");
}

SITE void compute_half(int64_t *total) {
    int64_t start = known_now();
    known_burn(CLOCK_MONOTONIC, start + SECOND);
    *total = known_now() - start;
}

SITE void sleep_half(int64_t *total) {
    int64_t start = known_now();
    known_sleep(SECOND);
    *total = known_now() - start;
}

static void halves(void) {
    int64_t computing, sleeping;
    compute_half(&computing);
    sleep_half(&sleeping);
    known_report("compute_half", computing);
    known_report("sleep_half", sleeping);
}

SITE void *come_and_go(void *unused) {
    return unused;
}

SITE void start_and_join(void) {
    for (int i = 0; i < 25; i++)
        pthread_join(known_start(come_and_go, NULL), NULL);
}

WAITER(crowd, sem_wait(&empty))

SITE void start_crowd(void) {
    sem_init(&empty, 0, 0);
    for (int i = 0; i < 1000; i++)
        known_start(in_crowd, NULL);
}

// NOLINTEND(bugprone-macro-parentheses)

int main(void) {
    static const struct scene scenes[] = {
        {"waiters", start_waiters}, {"spinner", start_spinner}, {"two", deadlock_two},
        {"three", deadlock_three},  {"jam", jam_malloc},        {"undumpable", undumpable},
        {"halves", halves},         {"join", start_and_join},   {"crowd", start_crowd}};
    return known_serve(scenes, COUNT(scenes));
}
