// Waits of every kind that a trace shows, each timed by the thread that waits.
#include "tests/hosts/known/known.h"

#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#define WAIT (400 * MILLISECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static int waiters, is_signalled, futex_word, sockets[2], pipe_ends[2];

SITE void wait_lock(void) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

SITE void wake_lock(void) {
    KEEP(pthread_mutex_unlock(&lock));
}

SITE void wait_condition(void) {
    pthread_mutex_lock(&guard);
    while (!is_signalled)
        pthread_cond_wait(&condition, &guard);
    is_signalled = 0;
    pthread_mutex_unlock(&guard);
}

SITE void wake_condition(void) {
    pthread_mutex_lock(&guard);
    is_signalled = 1;
    pthread_mutex_unlock(&guard);
    KEEP(pthread_cond_signal(&condition));
}

SITE void wait_semaphore(void) {
    KEEP(sem_wait(&semaphore));
}

SITE void wake_semaphore(void) {
    KEEP(sem_post(&semaphore));
}

SITE void wait_futex(void) {
    while (!__atomic_exchange_n(&futex_word, 0, __ATOMIC_SEQ_CST))
        syscall(SYS_futex, &futex_word, FUTEX_WAIT_PRIVATE, 0, NULL);
}

SITE void wake_futex(void) {
    __atomic_store_n(&futex_word, 1, __ATOMIC_SEQ_CST);
    KEEP(syscall(SYS_futex, &futex_word, FUTEX_WAKE_PRIVATE, 1));
}

SITE void wait_poll(void) {
    char byte;
    poll(&(struct pollfd){sockets[0], POLLIN, 0}, 1, -1);
    KEEP(recv(sockets[0], &byte, 1, 0));
}

SITE void wake_poll(void) {
    KEEP(send(sockets[1], "", 1, 0));
}

SITE void wait_read(void) {
    char byte;
    KEEP(read(pipe_ends[0], &byte, 1));
}

SITE void wake_read(void) {
    KEEP(write(pipe_ends[1], "", 1));
}

static struct kind {
    const char *name;
    void (*wait)(void), (*wake)(void);
    pthread_t thread;
    int64_t waited;
} kinds[] = {
#define KIND(kind)                                                                                 \
    { .name = #kind, .wait = wait_##kind, .wake = wake_##kind }
    KIND(lock), KIND(condition), KIND(semaphore), KIND(futex), KIND(poll), KIND(read),
};

SITE void *waiter(void *argument) {
    struct kind *kind = argument;
    known_name(kind->name);
    int64_t start = known_now();
    __atomic_add_fetch(&waiters, 1, __ATOMIC_SEQ_CST);
    kind->wait();
    kind->waited = known_now() - start;
    return NULL;
}

SITE void begin(void) {
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < COUNT(kinds); i++)
        kinds[i].thread = known_start(waiter, &kinds[i]);
    while (__atomic_load_n(&waiters, __ATOMIC_SEQ_CST) < (int)COUNT(kinds))
        known_sleep(MILLISECOND);
    known_sleep(WAIT);
}

SITE void end(void) {
    for (size_t i = 0; i < COUNT(kinds); i++) {
        kinds[i].wake();
        pthread_join(kinds[i].thread, NULL);
        known_report(kinds[i].name, kinds[i].waited);
    }
}

SITE void *lock_both(void *first) {
    static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    static int arrived;
    pthread_mutex_lock(&locks[first != NULL]);
    __atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < 2)
        sched_yield();
    pthread_mutex_lock(&locks[first == NULL]);
    return NULL;
}

SITE void deadlock(void) {
    known_start(lock_both, NULL);
    known_start(lock_both, &lock);
    known_sleep(WAIT / 2);
}

SITE void burn(void) {
    known_report("cpu", known_burn(CLOCK_THREAD_CPUTIME_ID, known_cpu() + 300 * MILLISECOND));
}

SITE void allocate(void) {
    for (int i = 0; i < 16; i++)
        KEEP(malloc(32 * MIB));
}

// Each of these is a wait that is over at once.
SITE void flood(void) {
    for (int i = 0; i < 300000; i++)
        syscall(SYS_futex, &futex_word, FUTEX_WAIT_PRIVATE, 1, NULL);
}

static void on_alarm(int signal) {
    (void)signal;
    sem_post(&semaphore);
    poll(NULL, 0, 0);
}

SITE void interrupt(void) {
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    flood();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void keep_running(int signal) {
    (void)signal;
    known_burn(CLOCK_MONOTONIC, known_now() + 600 * MILLISECOND);
}

// Like a thread that has been woken and awaits a processor, this one is in its wait and not asleep.
// That lasts from 0.7 to 1.3 s.
SITE void linger(void) {
    signal(SIGUSR1, keep_running);
    pthread_mutex_lock(&lock);
    pthread_t thread = known_start(waiter, &kinds[0]);
    known_sleep(700 * MILLISECOND);
    pthread_kill(thread, SIGUSR1);
    known_sleep(700 * MILLISECOND);
    wake_lock();
    pthread_join(thread, NULL);
    known_report("lock", kinds[0].waited);
}

SITE void *brief(void *argument) {
    known_name("brief");
    return argument;
}

SITE void churn(void) {
    for (int i = 0; i < 300; i++)
        pthread_join(known_start(brief, NULL), NULL);
}

SITE void child(void) {
    int status;
    if (fork() == 0) {
        churn();
        _exit(0);
    }
    wait(&status);
    known_report("status", status);
}

int main(void) {
    static const struct scene scenes[] = {
        {"begin", begin},         {"end", end},       {"deadlock", deadlock}, {"burn", burn},
        {"allocate", allocate},   {"flood", flood},   {"churn", churn},       {"child", child},
        {"interrupt", interrupt}, {"linger", linger},
    };
    if (sem_init(&semaphore, 0, 0) || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) ||
        pipe(pipe_ends))
        err(1, "setting up");
    return known_serve(scenes, COUNT(scenes));
}
