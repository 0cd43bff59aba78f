// Work that is too brief for the tick, page faults, and a lock that is too hot to time.
#include "tests/hosts/known/known.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum { PAGE = 4096, TURNS_A_MICROSECOND = 500, THREADS = 4 };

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

STEP(larger, 300 * TURNS_A_MICROSECOND)
STEP(smaller, 100 * TURNS_A_MICROSECOND)

SITE int64_t in_kernel(int zero) {
    static char bytes[4 * MIB];
    int64_t began = known_cpu();
    if (read(zero, bytes, sizeof bytes / 2 + (size_t)random() % (sizeof bytes / 2)) < 0)
        err(1, "read");
    return known_cpu() - began;
}

SITE void burst(void) {
    int64_t began = known_cpu();
    while (known_cpu() - began < 50 * MILLISECOND)
        count_to(1000 * TURNS_A_MICROSECOND);
}

SITE void mixture(void) {
    int zero = open("/dev/zero", O_RDONLY);
    int64_t times[3] = {0};
    while (times[0] + times[1] + times[2] < 2 * SECOND) {
        times[0] += larger();
        times[1] += smaller();
        times[2] += in_kernel(zero);
    }
    close(zero);
    known_report("larger", times[0]);
    known_report("smaller", times[1]);
    known_report("in_kernel", times[2]);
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
static _Atomic int is_over;

SITE void *hammer(void *unused) {
    while (!is_over) {
        int64_t began = known_now();
        pthread_mutex_lock(&hot);
        int64_t now = known_now(), from = began > stall_began ? began : stall_began;
        waited += now - began;
        waited_for_stalls += stall_ended > from ? stall_ended - from : 0;
        pthread_mutex_unlock(&hot);
    }
    return unused;
}

SITE void stall(void) {
    pthread_mutex_lock(&hot);
    stall_began = known_now();
    known_sleep(100 * MILLISECOND);
    stall_ended = known_now();
    pthread_mutex_unlock(&hot);
    KEEP(0);
}

SITE void hot_lock(void) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, hammer, NULL);
    for (int round = 0; round < 15; round++) {
        known_sleep(60 * MILLISECOND);
        stall();
    }
    is_over = 1;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    known_report("waited", waited);
    known_report("waited_for_stalls", waited_for_stalls);
}

// In a handler with a full mask, our signal is really blocked.
static void spin_in_handler(int number) {
    (void)number;
    known_burn(CLOCK_MONOTONIC, known_now() + SECOND);
}

SITE void block_and_spin(void) {
    struct sigaction action = {.sa_handler = spin_in_handler};
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
}

int main(void) {
    static const struct scene scenes[] = {
        {"burst", burst},           {"mixture", mixture},   {"touch_pages", touch_pages},
        {"poll_often", poll_often}, {"hot_lock", hot_lock}, {"block_and_spin", block_and_spin}};
    return known_serve(scenes, COUNT(scenes));
}
