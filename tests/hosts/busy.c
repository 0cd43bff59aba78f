// Keeps giving every profile samples, some of them in a function whose name has control characters.
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define INLINED __attribute__((always_inline)) static inline

enum { MIB = 1 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *volatile last;

INLINED void spin(long milliseconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int i = 0; i < 100000; i++)
            ;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 <
             milliseconds);
}

KEPT void hostile(void) __asm__("\"clear\033[2J\302\233screen\"");
KEPT void hostile(void) {
    last = malloc(4UL * MIB);
}

KEPT static int recurse(int depth) { // NOLINT(misc-no-recursion)
    if (depth == 0)
        spin(20);
    return depth ? recurse(depth - 1) + (last != NULL) : 0;
}

KEPT static void leak(void) {
    last = malloc(MIB);
    char *pages = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 1, MIB / 4);
}

KEPT static void *hold_lock(void *unused) {
    for (;;) {
        pthread_mutex_lock(&lock);
        recurse(3);
        leak();
        usleep(30000);
        pthread_mutex_unlock(&lock);
        usleep(10000);
    }
    return unused;
}

KEPT static void *wait_for_work(void *unused) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    for (;;)
        pthread_cond_wait(&never, &mutex);
    return unused;
}

KEPT static void stall(void) {
    usleep(150000);
    last = NULL;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, hold_lock, NULL);
    pthread_create(&thread, NULL, hold_lock, NULL);
    pthread_create(&thread, NULL, wait_for_work, NULL);
    hostile();
    puts("ready");
    fflush(stdout);
    struct pollfd input = {.events = POLLIN};
    for (int turn = 1; poll(&input, 1, 10) == 0; turn++)
        if (turn % 50 == 0)
            stall();
}
