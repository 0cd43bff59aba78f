// A master that holds 48 MiB, and forks four workers that each add 32 MiB. It prints their pids.
// On SIGUSR1 a worker leaks 4 MiB, and on SIGUSR2 it frees 8 MiB. It then prints "done".
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

enum { MIB = 1 << 20, WORKERS = 4, BUFFERS = 4 };

static void *volatile buffers[BUFFERS], *volatile last;

KEPT static void load_config(void) {
    last = malloc(48UL * MIB);
}

KEPT static void fill_buffers(void) {
    for (int i = 0; i < BUFFERS; i++)
        buffers[i] = malloc(8UL * MIB);
}

KEPT static void leak(void) {
    last = malloc(4UL * MIB);
}

KEPT static void serve(const sigset_t *orders) {
    fill_buffers();
    printf("worker %d\n", getpid());
    for (int order, freed = 0; sigwait(orders, &order) == 0; puts("done")) {
        if (order == SIGUSR1)
            leak();
        else if (freed < BUFFERS)
            free(buffers[freed++]);
    }
    exit(0);
}

int main(void) {
    sigset_t orders;
    sigemptyset(&orders);
    sigaddset(&orders, SIGUSR1);
    sigaddset(&orders, SIGUSR2);
    sigprocmask(SIG_BLOCK, &orders, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    load_config();
    printf("master %d\n", getpid());
    for (int i = 0; i < WORKERS; i++)
        if (fork() == 0)
            serve(&orders);
    while (getchar() != EOF) {
    }
}
