// Every way to wait that a profiler might hook, each set up to wait for good.

#pragma once

#include <linux/futex.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "tests/hosts/hazards/hazard.h"

enum { LONG_SECONDS = 2000000 };

// What may be done to a thread that is in the wait.
enum { CANCEL = 1, INTERRUPT = 2, JUMP = 4, ANY = CANCEL | INTERRUPT | JUMP };

static struct {
    int silent, full, listener, poller;
    uint32_t word;
    sem_t semaphore;
    pthread_mutex_t held, guard;
    pthread_rwlock_t written;
    pthread_cond_t condition;
    sigset_t nothing, unsent;
    struct timespec duration, deadline;
    pid_t child;
} waits = {.held = PTHREAD_MUTEX_INITIALIZER,
           .guard = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP,
           .written = PTHREAD_RWLOCK_INITIALIZER,
           .condition = PTHREAD_COND_INITIALIZER,
           .duration = {LONG_SECONDS, 0}};

static __thread char waits_byte;

#define SILENT (&(struct pollfd){waits.silent, POLLIN, 0})
#define VECTOR (&(struct iovec){&waits_byte, 1})
#define MESSAGE (&(struct msghdr){.msg_iov = VECTOR, .msg_iovlen = 1})
#define EVENT (&(struct epoll_event){0})
// A cancelled condition wait must hold its mutex again, which the checked unlock proves.
#define GUARDED(call)                                                                              \
    ({                                                                                             \
        long result;                                                                               \
        CHECK(pthread_mutex_lock(&waits.guard) == 0);                                              \
        pthread_cleanup_push(waits_unlock_guard, NULL);                                            \
        do                                                                                         \
            result = (call);                                                                       \
        while (result == 0);                                                                       \
        pthread_cleanup_pop(1);                                                                    \
        result;                                                                                    \
    })

#define WAITS(X)                                                                                   \
    X(sleep, ANY, sleep(LONG_SECONDS) ? -1 : 0)                                                    \
    X(usleep, CANCEL | INTERRUPT, usleep(4000000000U))                                             \
    X(nanosleep, ANY, nanosleep(&waits.duration, NULL))                                            \
    X(clock_nanosleep, ANY,                                                                        \
      (errno = clock_nanosleep(CLOCK_MONOTONIC, 0, &waits.duration, NULL)) ? -1 : 0)               \
    X(pause, ANY, pause())                                                                         \
    X(sigsuspend, ANY, sigsuspend(&waits.nothing))                                                 \
    X(sigwaitinfo, ANY, sigwaitinfo(&waits.unsent, NULL))                                          \
    X(sigtimedwait, ANY, sigtimedwait(&waits.unsent, NULL, &waits.duration))                       \
    X(sigwait, CANCEL, sigwait(&waits.unsent, &(int){0}))                                          \
    X(poll, ANY, poll(SILENT, 1, -1))                                                              \
    X(ppoll, ANY, ppoll(SILENT, 1, NULL, &waits.nothing))                                          \
    X(select, ANY, select(0, NULL, NULL, NULL, NULL))                                              \
    X(pselect, ANY, pselect(0, NULL, NULL, NULL, NULL, &waits.nothing))                            \
    X(epoll_wait, ANY, epoll_wait(waits.poller, EVENT, 1, -1))                                     \
    X(epoll_pwait, ANY, epoll_pwait(waits.poller, EVENT, 1, -1, &waits.nothing))                   \
    X(read, ANY, read(waits.silent, &waits_byte, 1))                                               \
    X(readv, ANY, readv(waits.silent, VECTOR, 1))                                                  \
    X(recv, ANY, recv(waits.silent, &waits_byte, 1, 0))                                            \
    X(recvfrom, ANY, recvfrom(waits.silent, &waits_byte, 1, 0, NULL, NULL))                        \
    X(recvmsg, ANY, recvmsg(waits.silent, MESSAGE, 0))                                             \
    X(write, ANY, write(waits.full, "x", 1))                                                       \
    X(writev, ANY, writev(waits.full, VECTOR, 1))                                                  \
    X(send, ANY, send(waits.full, "x", 1, 0))                                                      \
    X(sendmsg, ANY, sendmsg(waits.full, MESSAGE, 0))                                               \
    X(accept, ANY, accept(waits.listener, NULL, NULL))                                             \
    X(accept4, ANY, accept4(waits.listener, NULL, NULL, 0))                                        \
    X(waitpid, ANY, waitpid(waits.child, NULL, 0))                                                 \
    X(futex, INTERRUPT | JUMP, syscall(SYS_futex, &waits.word, FUTEX_WAIT_PRIVATE, 0, NULL))       \
    X(sem_wait, ANY, sem_wait(&waits.semaphore))                                                   \
    X(sem_timedwait, CANCEL | INTERRUPT, sem_timedwait(&waits.semaphore, &waits.deadline))         \
    X(cond_wait, CANCEL, GUARDED(pthread_cond_wait(&waits.condition, &waits.guard)))               \
    X(cond_timedwait, CANCEL,                                                                      \
      GUARDED(pthread_cond_timedwait(&waits.condition, &waits.guard, &waits.deadline)))            \
    X(cond_clockwait, CANCEL,                                                                      \
      GUARDED(pthread_cond_clockwait(&waits.condition, &waits.guard, CLOCK_REALTIME,               \
                                     &waits.deadline)))                                            \
    X(join, CANCEL, waits_join())                                                                  \
    X(mutex_lock, 0, pthread_mutex_lock(&waits.held))                                              \
    X(rwlock_rdlock, 0, pthread_rwlock_rdlock(&waits.written))                                     \
    X(rwlock_wrlock, 0, pthread_rwlock_wrlock(&waits.written))

static void waits_unlock_guard(void *unused) {
    (void)unused;
    CHECK(pthread_mutex_unlock(&waits.guard) == 0);
}

static void *waits_sleep(void *unused) {
    sleep(LONG_SECONDS);
    return unused;
}

static long waits_join(void) {
    static pthread_t sleeper;
    if (!sleeper)
        sleeper = hazard_spawn(waits_sleep, NULL);
    return pthread_join(sleeper, NULL);
}

#define DEFINE_WAIT(name, allowed, call)                                                           \
    FRAME static long wait_in_##name(void) {                                                       \
        long outcome = (call);                                                                     \
        KEEP(outcome);                                                                             \
        return outcome;                                                                            \
    }
WAITS(DEFINE_WAIT)

#define LIST_WAIT(name, allowed, call) {#name, allowed, wait_in_##name},
static const struct wait {
    const char *name;
    int allowed;
    long (*call)(void);
} waits_table[] = {WAITS(LIST_WAIT)};

static void waits_prepare(void) {
    int lifeline[2], pair[2];
    CHECK(pipe(lifeline) == 0);
    waits.child = fork();
    if (waits.child == 0)
        _exit(close(lifeline[1]) || read(lifeline[0], &waits_byte, 1));

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    waits.silent = waits.full = pair[0];
    while (send(waits.full, "x", 1, MSG_DONTWAIT) == 1)
        continue;
    waits.listener = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr unnamed = {.sa_family = AF_UNIX};
    CHECK(bind(waits.listener, &unnamed, sizeof(sa_family_t)) == 0);
    CHECK(listen(waits.listener, 1) == 0 && (waits.poller = epoll_create1(0)) >= 0);
    CHECK(sem_init(&waits.semaphore, 0, 0) == 0);
    CHECK(pthread_mutex_lock(&waits.held) == 0 && pthread_rwlock_wrlock(&waits.written) == 0);
    sigaddset(&waits.unsent, SIGUSR2);
    CHECK(sigprocmask(SIG_BLOCK, &waits.unsent, NULL) == 0);
    waits.deadline = hazard_deadline(CLOCK_REALTIME, LONG_SECONDS * 1000000L);
}
