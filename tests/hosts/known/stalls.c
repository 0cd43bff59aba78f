// Event loops that stall, and threads that only look as if they did. POLL names the call that the
// loops wait in. Each scene runs on a thread of its own, and reports how long its stall was.
#include "tests/hosts/known/known.h"

#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { STALL_MS = 400 };
#define STALL (STALL_MS * MILLISECOND)

struct loop {
    int epoll, ends[2];
};

static struct loop open_loop(void) {
    struct loop loop = {.epoll = epoll_create1(0)};
    if (pipe(loop.ends) != 0 || epoll_ctl(loop.epoll, EPOLL_CTL_ADD, loop.ends[0],
                                          &(struct epoll_event){.events = EPOLLIN}) != 0)
        err(1, "open_loop");
    return loop;
}

static void close_loop(struct loop loop) {
    close(loop.epoll);
    close(loop.ends[0]);
    close(loop.ends[1]);
}

SITE void wait_for_events(struct loop loop, int milliseconds) {
    const char *call = getenv("POLL") ? getenv("POLL") : "epoll_wait";
    struct pollfd entry = {.fd = loop.ends[0], .events = POLLIN};
    struct timespec limit = known_timespec(milliseconds * MILLISECOND);
    struct epoll_event event;
    sigset_t none;
    fd_set in;
    sigemptyset(&none);
    FD_ZERO(&in);
    FD_SET(entry.fd, &in);
    if (strcmp(call, "poll") == 0)
        poll(&entry, 1, milliseconds);
    else if (strcmp(call, "ppoll") == 0)
        ppoll(&entry, 1, &limit, &none);
    else if (strcmp(call, "select") == 0)
        select(entry.fd + 1, &in, NULL, NULL, &(struct timeval){0, milliseconds * 1000L});
    else
        epoll_wait(loop.epoll, &event, 1, milliseconds);
}

SITE void handle_quickly(void) {
    known_burn(CLOCK_THREAD_CPUTIME_ID, known_cpu() + MILLISECOND);
}

__attribute__((always_inline)) static inline void serve(struct loop loop, int turns) {
    for (int i = 0; i < turns; i++) {
        wait_for_events(loop, 10);
        handle_quickly();
    }
}

// Runs `handler` as one turn of a loop that is healthy before and after it.
static void *run_with_handler(void *handler) {
    struct loop loop = open_loop();
    known_name("loop");
    serve(loop, 25);
    int64_t began = known_now();
    ((void (*)(void))handler)();
    known_report("length", known_now() - began);
    serve(loop, 10);
    close_loop(loop);
    return NULL;
}

SITE void handle_by_sleeping(void) {
    known_sleep(STALL);
    KEEP(0);
}

SITE void handle_by_computing(void) {
    known_burn(CLOCK_THREAD_CPUTIME_ID, known_cpu() + STALL);
}

static void *close_later(void *file) {
    known_sleep(STALL);
    close((int)(intptr_t)file);
    return NULL;
}

// After so many calls, the hook of a read keeps no frame.
SITE void handle_by_reading(void) {
    int ends[2];
    char byte;
    if (pipe(ends) != 0)
        err(1, "pipe");
    for (int i = 0; i < 2000; i++)
        KEEP(read(ends[0], &byte, 0));
    pthread_t closer = known_start(close_later, (void *)(intptr_t)ends[1]);
    KEEP(read(ends[0], &byte, 1));
    pthread_join(closer, NULL);
}

SITE void handle_in_unhooked_call(void) {
    int held = open("/proc/self/stat", O_RDONLY), wanted = open("/proc/self/stat", O_RDONLY);
    flock(held, LOCK_EX);
    pthread_t closer = known_start(close_later, (void *)(intptr_t)held);
    flock(wanted, LOCK_EX);
    pthread_join(closer, NULL);
    close(wanted);
}

SITE void handle_on_condition(void) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    struct timespec limit = known_timespec(known_clock(CLOCK_REALTIME) + STALL);
    pthread_mutex_lock(&mutex);
    pthread_cond_timedwait(&condition, &mutex, &limit);
}

// The gap in the middle would be a stall of the inner loop, if that were one.
SITE void handle_with_nested_loop(void) {
    struct loop inner = open_loop();
    for (int i = 0; i < 8; i++) {
        wait_for_events(inner, STALL_MS / 8);
        if (i == 5)
            known_sleep(STALL / 2);
    }
    close_loop(inner);
}

// It uses epoll whatever the outer loop does.
SITE void handle_with_nested_epoll(void) {
    struct loop inner = open_loop();
    struct epoll_event event;
    for (int i = 0; i < 8; i++)
        epoll_wait(inner.epoll, &event, 1, STALL_MS / 8);
}

// The loop's first wait is long, and its first turn stalls.
static void *stall_at_once(void *unused) {
    struct loop loop = open_loop();
    for (volatile int turn = 0; turn < 2; turn++) {
        wait_for_events(loop, STALL_MS / 2);
        int64_t began = known_now();
        if (turn == 0) {
            handle_by_sleeping();
            known_report("length", known_now() - began);
        }
    }
    return unused;
}

SITE void sleep_longer(void) {
    known_sleep(3 * STALL);
    KEEP(0);
}

SITE void handle_in_two_steps(void) {
    handle_by_sleeping();
    sleep_longer();
    KEEP(0);
}

// The child is no loop, though the thread that it was copied from is.
SITE void handle_by_forking(void) {
    if (fork() == 0) {
        known_sleep(5 * SECOND);
        _exit(0);
    }
}

static void *start_slowly(void *unused) {
    struct loop loop = open_loop();
    wait_for_events(loop, 0);
    handle_by_sleeping();
    wait_for_events(loop, 10);
    handle_by_sleeping();
    serve(loop, 25);
    return unused;
}

static void *poll_once(void *unused) {
    struct loop loop = open_loop();
    wait_for_events(loop, STALL_MS);
    sleep_longer();
    wait_for_events(loop, 0);
    return unused;
}

static void *check_between_batches(void *unused) {
    struct loop loop = open_loop();
    for (int i = 0; i < 6; i++) {
        wait_for_events(loop, 0);
        known_sleep(STALL / 2);
    }
    return unused;
}

static void *wait_for_replies(void *unused) {
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &size) || connect(client, (void *)&address, size))
        err(1, "connect");
    for (int i = 0; i < 40; i++) {
        poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, 10);
        if (i == 30)
            handle_by_sleeping();
    }
    return unused;
}

// As gunicorn's worker does under load, it takes one request after another without polling.
static void *accept_without_polling(void *unused) {
    struct loop loop = open_loop();
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &size))
        err(1, "listen");
    serve(loop, 25);
    for (int i = 0; i < 40; i++) {
        int client = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(client, (void *)&address, size) || close(accept(listener, NULL, NULL)))
            err(1, "accept");
        close(client);
        int64_t began = known_now();
        known_sleep(10 * MILLISECOND);
        if (i == 20) {
            handle_by_sleeping();
            known_report("length", known_now() - began);
        }
    }
    serve(loop, 10);
    return unused;
}

// As make does between two of its polls.
SITE void handle_by_reaping(void) {
    if (fork() == 0) {
        known_sleep(STALL);
        _exit(0);
    }
    wait(NULL);
}

// A script reads a child's output, and then works on a file that gets the pipe's descriptor.
static void *work_between_two_pipes(void *unused) {
    for (int i = 0; i < 2; i++) {
        struct loop loop = open_loop();
        serve(loop, 25);
        close_loop(loop);
        int files[] = {open("/proc/self/exe", O_RDONLY), open("/proc/self/exe", O_RDONLY)};
        handle_by_sleeping();
        close(files[0]);
        close(files[1]);
    }
    return unused;
}

// The second loop gets the first one's descriptors.
static void *work_between_two_loops(void *unused) {
    for (int i = 0; i < 2; i++) {
        struct loop loop = open_loop();
        serve(loop, 25);
        close_loop(loop);
        sleep_longer();
    }
    return unused;
}

SITE void run_second_loop(void) {
    struct loop loop = open_loop();
    serve(loop, 250);
    int64_t began = known_now();
    handle_by_sleeping();
    known_report("length", known_now() - began);
    serve(loop, 10);
}

// The first loop stays open, and the second looks nested, being deeper in the stack.
static void *move_to_another_loop(void *unused) {
    struct loop first = open_loop();
    serve(first, 25);
    run_second_loop();
    return unused;
}

static void *never_wait(void *unused) {
    struct loop loop = open_loop();
    for (int64_t end = known_cpu() + 3 * SECOND / 2; known_cpu() < end; handle_quickly())
        wait_for_events(loop, 0);
    int64_t began = known_now();
    handle_by_sleeping();
    known_report("length", known_now() - began);
    serve(loop, 10);
    return unused;
}

// As in tokio: one thread at a time polls, and the others wait on a condition.
static struct {
    struct loop loop;
    pthread_mutex_t mutex;
    pthread_cond_t is_free;
    int turn;
} shared = {.mutex = PTHREAD_MUTEX_INITIALIZER, .is_free = PTHREAD_COND_INITIALIZER};

static void *take_turns(void *index) {
    for (int turn = (int)(intptr_t)index; turn < 6; turn += 2) {
        pthread_mutex_lock(&shared.mutex);
        while (shared.turn != turn)
            pthread_cond_wait(&shared.is_free, &shared.mutex);
        pthread_mutex_unlock(&shared.mutex);
        serve(shared.loop, 25);
        pthread_mutex_lock(&shared.mutex);
        shared.turn++;
        pthread_cond_broadcast(&shared.is_free);
        pthread_mutex_unlock(&shared.mutex);
        if (turn == 2) {
            int64_t began = known_now();
            handle_by_sleeping();
            known_report("length", known_now() - began);
        }
    }
    return NULL;
}

static void sharing(void) {
    shared.loop = open_loop();
    pthread_t first = known_start(take_turns, NULL), second = known_start(take_turns, (void *)1);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}

static atomic_bool is_told;
static pthread_t background;

// Nearly all of its time is in turns, which are short.
static void *work_steadily(void *unused) {
    struct loop loop = open_loop();
    serve(loop, 25);
    is_told = true;
    while (is_told) {
        wait_for_events(loop, 0);
        for (int i = 0; i < 5; i++)
            handle_quickly();
        known_sleep(5 * MILLISECOND);
    }
    return unused;
}

static void *hog(void *unused) {
    while (is_told)
        KEEP(0);
    return unused;
}

// The loop gets a processor only when two threads of a higher priority leave it one.
static void *work_starved(void *unused) {
    struct loop loop = open_loop();
    cpu_set_t one;
    serve(loop, 25);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    is_told = true;
    pthread_t hogs[] = {known_start(hog, NULL), known_start(hog, NULL)};
    setpriority(PRIO_PROCESS, (id_t)gettid(), 19);
    int64_t longest = 0;
    for (int i = 0; i < 2; i++) {
        wait_for_events(loop, 1);
        int64_t began = known_now();
        for (int j = 0; j < 8; j++)
            handle_quickly();
        longest = known_now() - began > longest ? known_now() - began : longest;
    }
    wait_for_events(loop, 1);
    is_told = false;
    pthread_join(hogs[0], NULL);
    pthread_join(hogs[1], NULL);
    known_report("length", longest);
    return unused;
}

// It outlasts its scene, and reports its stall in CPU time.
static void *compute_and_stay(void *unused) {
    struct loop loop = open_loop();
    serve(loop, 25);
    int64_t began = known_cpu();
    handle_by_computing();
    known_report("length", known_cpu() - began);
    wait_for_events(loop, 10);
    is_told = true;
    wait_for_events(loop, 900 * 1000);
    return unused;
}

SITE void handle_until_told(void) {
    is_told = true;
    while (is_told)
        known_sleep(10 * MILLISECOND);
}

static void *fall_asleep(void *unused) {
    struct loop loop = open_loop();
    serve(loop, 25);
    is_told = true;
    wait_for_events(loop, 900 * 1000);
    return unused;
}

// By turns it sleeps for long and for short, as a server with a timer and a few clients does.
static void *tick(void *unused) {
    struct loop loop = open_loop();
    serve(loop, 25);
    for (is_told = true; is_told;)
        for (int milliseconds = 100; milliseconds > 0; milliseconds /= 20)
            wait_for_events(loop, milliseconds);
    return unused;
}

// The shim's thread ends for this call, and another takes its place.
static void *set_user_and_stall(void *unused) {
    struct loop loop = open_loop();
    serve(loop, 40);
    syscall(SYS_setuid, getuid());
    serve(loop, 10);
    int64_t began = known_now();
    handle_by_sleeping();
    known_report("length", known_now() - began);
    serve(loop, 10);
    return unused;
}

static void start(void *(*run)(void *), void *argument) {
    background = known_start(run, argument);
    while (!is_told)
        known_sleep(MILLISECOND);
}

static void finish(void) {
    is_told = false;
    pthread_join(background, NULL);
}

#define SCENES(X)                                                                                  \
    X(sleeping, run_with_handler, handle_by_sleeping)                                              \
    X(computing, run_with_handler, handle_by_computing)                                            \
    X(reading, run_with_handler, handle_by_reading)                                                \
    X(unhooked, run_with_handler, handle_in_unhooked_call)                                         \
    X(condition, run_with_handler, handle_on_condition)                                            \
    X(nested, run_with_handler, handle_with_nested_loop)                                           \
    X(nested_epoll, run_with_handler, handle_with_nested_epoll)                                    \
    X(reaping, run_with_handler, handle_by_reaping)                                                \
    X(first_turn, stall_at_once, NULL)                                                             \
    X(accepting, accept_without_polling, NULL)                                                     \
    X(two_pipes, work_between_two_pipes, NULL)                                                     \
    X(two_steps, run_with_handler, handle_in_two_steps)                                            \
    X(forking, run_with_handler, handle_by_forking)                                                \
    X(setting_user, set_user_and_stall, NULL)                                                      \
    X(saturated, never_wait, NULL)                                                                 \
    X(moving, move_to_another_loop, NULL)                                                          \
    X(start_up, start_slowly, NULL)                                                                \
    X(polled_once, poll_once, NULL)                                                                \
    X(batches, check_between_batches, NULL)                                                        \
    X(client, wait_for_replies, NULL)                                                              \
    X(two_loops, work_between_two_loops, NULL)                                                     \
    X(starved, work_starved, NULL)

#define BACKGROUND_SCENES(X)                                                                       \
    X(unwatched, compute_and_stay, NULL)                                                           \
    X(ticking, tick, NULL)                                                                         \
    X(steady, work_steadily, NULL)                                                                 \
    X(hanging, run_with_handler, handle_until_told)                                                \
    X(asleep, fall_asleep, NULL)

#define RUN(name, run, argument)                                                                   \
    static void name(void) {                                                                       \
        pthread_join(known_start(run, argument), NULL);                                            \
    }
#define START(name, run, argument)                                                                 \
    static void name(void) {                                                                       \
        start(run, argument);                                                                      \
    }
#define ROW(name, ...) {#name, name},
SCENES(RUN)
BACKGROUND_SCENES(START)

int main(void) {
    static const struct scene scenes[] = {
        {"sharing", sharing}, {"finish", finish}, SCENES(ROW) BACKGROUND_SCENES(ROW)};
    return known_serve(scenes, COUNT(scenes));
}
