// Work that is too brief for the tick, page faults, and a lock that is too hot to time.
#include "tests/hosts/known/known.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { PAGE = 4096, TURNS_A_MICROSECOND = 500, THREADS = 4, CUES = 10000 };

// A lock is hot after 256 waits in 25 ms. The many hold such a run even if they are preempted
// often.
enum { FEW_WAITS = 250, MANY_WAITS = 2000 };

// Unlike known_burn, it makes no system call.
static inline __attribute__((always_inline)) void count_to(long turns) {
    for (volatile long i = 0; i < turns; i++)
        ;
}

#define STEP(name, turns)                                                                          \
    SITE int64_t name(void) {                                                                      \
        int64_t began = known_cpu();                                                               \
        count_to((turns) / 2 + random() % (turns));                                                \
        return known_cpu() - began;                                                                \
    }

// The steps are briefer than a tick, yet long beside the clock readings that time them.
STEP(larger, 3000L * TURNS_A_MICROSECOND)
STEP(smaller, 1000L * TURNS_A_MICROSECOND)

SITE int64_t in_kernel(int zero) {
    static char bytes[4 * MIB];
    int64_t began = known_cpu();
    for (long reads = 4 + random() % 8; reads > 0; reads--)
        if (read(zero, bytes, sizeof bytes) < 0)
            err(1, "read");
    return known_cpu() - began;
}

// Each step of the burst has a stack of its own depth, so a profile shows which ones were sampled.
SITE void burst_step(int steps_left, int64_t end) {
    while (known_cpu() < end)
        count_to(100L * TURNS_A_MICROSECOND);
    if (steps_left > 1)
        burst_step(steps_left - 1, end + MILLISECOND / 2);
    KEEP(0);
}

SITE void burst(void) {
    int64_t began = known_cpu();
    burst_step(100, began + MILLISECOND / 2);
    known_report("burst", known_cpu() - began);
}

SITE void mixture(void) {
    int zero = open("/dev/zero", O_RDONLY);
    int64_t times[3] = {0};
    while (times[0] + times[1] + times[2] < 3 * SECOND) {
        times[0] += larger();
        times[1] += smaller();
        times[2] += in_kernel(zero);
    }
    close(zero);
    known_report("larger", times[0]);
    known_report("smaller", times[1]);
    known_report("in_kernel", times[2]);
}

#define HALF(name, parity)                                                                         \
    SITE void name(void) {                                                                         \
        while (known_now() / (MILLISECOND / 8) % 2 == (parity))                                    \
            count_to(TURNS_A_MICROSECOND);                                                         \
    }

HALF(first_half, 0)
HALF(second_half, 1)

// The loop goes round 4,000 times a second.
SITE void keep_step(void) {
    for (int64_t end = known_cpu() + 2 * SECOND; known_cpu() < end;) {
        for (int round = 0; round < 100; round++) {
            first_half();
            second_half();
        }
    }
}

static inline __attribute__((always_inline)) void touch(size_t pages) {
    char *start = mmap(NULL, pages * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        err(1, "mmap");
    madvise(start, pages * PAGE, MADV_NOHUGEPAGE);
    for (size_t page = 0; page < pages; page++)
        ((volatile char *)start)[page * PAGE] = 1;
    munmap(start, pages * PAGE);
}

SITE void *touch_in_thread(void *unused) {
    touch(5000);
    return unused;
}

SITE void touch_pages(void) {
    pthread_t thread;
    touch(20000);
    pthread_create(&thread, NULL, touch_in_thread, NULL);
    pthread_join(thread, NULL);
}

SITE void poll_often(void) {
    int64_t failures = 0;
    for (int64_t end = known_now() + SECOND; known_now() < end; count_to(TURNS_A_MICROSECOND * 20L))
        failures += ppoll(NULL, 0, &(struct timespec){0, 1}, NULL) != 0;
    known_report("failures", failures);
}

static pthread_mutex_t hot = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int64_t waited, waited_for_stalls, stall_began, stall_ended;
static _Atomic int is_over, pause_number, paused;

SITE void *hammer(void *unused) {
    while (!is_over) {
        int number = pause_number;
        if (number)
            paused++;
        while (number && pause_number == number)
            sched_yield();
        int64_t began = known_now();
        pthread_mutex_lock(&hot);
        int64_t now = known_now(), from = began > stall_began ? began : stall_began;
        waited += now - began;
        waited_for_stalls += stall_ended > from ? stall_ended - from : 0;
        pthread_mutex_unlock(&hot);
    }
    return unused;
}

// Waits for the lock, which the caller holds, and gives up at once each time. Threads that race for
// a lock wait this often only while two of them are on processors, which a busy machine may deny.
static void wait_in_vain(int times) {
    while (times-- > 0)
        if (pthread_mutex_timedlock(&hot, &(struct timespec){0}) != ETIMEDOUT)
            errx(1, "the lock was free");
}

static void wait_on_own_lock(int times) {
    pthread_mutex_lock(&hot);
    wait_in_vain(times);
    pthread_mutex_unlock(&hot);
}

SITE void few_waits(void) {
    wait_on_own_lock(FEW_WAITS);
}

SITE void many_waits(void) {
    wait_on_own_lock(MANY_WAITS);
}

// The others pause while it takes the lock: no hook would see the wait of one that lost a race.
SITE void stall(int number) {
    paused = 0;
    pause_number = number;
    while (paused < THREADS)
        known_sleep(MILLISECOND / 10);
    pthread_mutex_lock(&hot);
    wait_in_vain(MANY_WAITS);
    stall_began = known_now();
    pause_number = 0;
    known_sleep(100 * MILLISECOND);
    stall_ended = known_now();
    pthread_mutex_unlock(&hot);
    KEEP(0);
}

SITE void hot_lock(void) {
    pthread_t threads[THREADS];
    is_over = 0;
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, hammer, NULL);
    for (int round = 0; round < 15; round++) {
        known_sleep(60 * MILLISECOND);
        stall(round + 1);
    }
    is_over = 1;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    known_report("waited", waited);
    known_report("waited_for_stalls", waited_for_stalls);
}

// In a handler with a full mask, our signal is really blocked.
static void raise_with_full_mask(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler};
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
}

// It then stops, so that the queue can be read at its longest.
static void spin_in_handler(int number) {
    (void)number;
    known_burn(CLOCK_THREAD_CPUTIME_ID, known_cpu() + 300 * MILLISECOND);
    raise(SIGSTOP);
}

SITE void block_and_spin(void) {
    raise_with_full_mask(spin_in_handler);
}

static void take_any_signal(int number) {
    sigset_t all;
    sigfillset(&all);
    known_burn(CLOCK_THREAD_CPUTIME_ID, known_cpu() + 20 * MILLISECOND);
    number = sigtimedwait(&all, NULL, &(struct timespec){0});
    known_report("taken", number);
}

SITE void wait_in_handler(void) {
    raise_with_full_mask(take_any_signal);
}

static void become_successor(int number) {
    (void)number;
    known_burn(CLOCK_THREAD_CPUTIME_ID, known_cpu() + 20 * MILLISECOND);
    execle("/proc/self/exe", "fine", "successor", NULL, (char *[]){NULL});
}

SITE void exec_in_handler(void) {
    raise_with_full_mask(become_successor);
}

static void use_much_stack(int number) {
    volatile char bytes[MIB];
    for (size_t left = sizeof bytes; left > 0; left -= PAGE)
        bytes[left - 1] = (char)number;
}

// Whether SIGIO from a socket cuts a wait short is up to the action alone.
static int wait_through_sigio(bool in_poll) {
    int sockets[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    fcntl(sockets[0], F_SETOWN, getpid());
    fcntl(sockets[0], F_SETFL, O_ASYNC);
    pid_t child = fork();
    if (child == 0) {
        known_sleep(200 * MILLISECOND);
        ssize_t written = write(sockets[1], "x", 1);
        known_sleep(200 * MILLISECOND);
        _exit(written != 1);
    }
    int result = in_poll ? poll(NULL, 0, 400) : waitpid(child, NULL, 0);
    waitpid(child, NULL, 0);
    return result < 0;
}

SITE void handle_sigio(void) {
    sigaction(SIGIO, &(struct sigaction){.sa_handler = use_much_stack}, NULL);
}

SITE void use_sigio(void) {
    known_report("handled", wait_through_sigio(false));
    signal(SIGIO, SIG_IGN);
    known_report("ignored", wait_through_sigio(true));
}

static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static sem_t may_start, has_finished;
static int64_t found_taken;

SITE void *contend_on_cue(void *unused) {
    for (int round = 0; round < CUES; round++) {
        sem_wait(&may_start);
        if (pthread_rwlock_trywrlock(&table) != 0) {
            found_taken++;
            pthread_rwlock_wrlock(&table);
        }
        pthread_rwlock_unlock(&table);
        sem_post(&has_finished);
    }
    return unused;
}

// Most releases of this hot lock have no waiter.
SITE void hot_rwlock(void) {
    pthread_t thread;
    prctl(PR_SET_TIMERSLACK, 1);
    sem_init(&may_start, 0, 0);
    sem_init(&has_finished, 0, 0);
    pthread_create(&thread, NULL, contend_on_cue, NULL);
    for (int round = 0; round < CUES; round++) {
        pthread_rwlock_wrlock(&table);
        sem_post(&may_start);
        usleep(30);
        pthread_rwlock_unlock(&table);
        sem_wait(&has_finished);
        for (int i = 0; i < 20; i++) {
            pthread_rwlock_wrlock(&table);
            pthread_rwlock_unlock(&table);
        }
    }
    pthread_join(thread, NULL);
    known_report("waits", found_taken);
}

int main(int count, char **words) {
    if (count > 1 && strcmp(words[1], "successor") == 0) {
        sigset_t none;
        sigemptyset(&none);
        return sigprocmask(SIG_SETMASK, &none, NULL);
    }
    static const struct scene scenes[] = {{"burst", burst},
                                          {"mixture", mixture},
                                          {"keep_step", keep_step},
                                          {"touch_pages", touch_pages},
                                          {"poll_often", poll_often},
                                          {"hot_lock", hot_lock},
                                          {"few_waits", few_waits},
                                          {"many_waits", many_waits},
                                          {"block_and_spin", block_and_spin},
                                          {"wait_in_handler", wait_in_handler},
                                          {"exec_in_handler", exec_in_handler},
                                          {"handle_sigio", handle_sigio},
                                          {"use_sigio", use_sigio},
                                          {"hot_rwlock", hot_rwlock}};
    return known_serve(scenes, COUNT(scenes));
}
