// A job whose work is given by its CPU time, so that it is the same on any machine.
// Usage: gated PROCESSES STEADY_MS EXTRA_MS STEADY_MB EXTRA_MB, which the processes divide.
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 37, BLOCK = 2048 };

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

// These are macros, so that the samples fall in the functions that use them.
#define SPIN_UNTIL(end)                                                                            \
    while (cpu_ms() < (end))                                                                       \
        for (volatile int turn = 0; turn < 50000; turn++)

#define ALLOCATE(megabytes)                                                                        \
    for (long bytes = 0; bytes < (long)((megabytes) * (1 << 20)); bytes += BLOCK) {                \
        void *volatile block = malloc(BLOCK);                                                      \
        free(block);                                                                               \
    }

__attribute__((noipa)) static void steady_work(double end) {
    SPIN_UNTIL(end);
}

__attribute__((noipa)) static void extra_work(double end) {
    SPIN_UNTIL(end);
}

__attribute__((noipa)) static void steady_buffers(double megabytes) {
    ALLOCATE(megabytes)
}

__attribute__((noipa)) static void extra_buffers(double megabytes) {
    ALLOCATE(megabytes)
}

int main(int count, char **words) {
    if (count != 6)
        return 2;
    double processes = strtod(words[1], NULL);
    for (int started = 1; started < processes && fork() > 0;)
        started++;
    double share = 1 / processes / ROUNDS, end = 0;
    for (int round = 0; round < ROUNDS; round++) {
        steady_buffers(share * strtod(words[4], NULL));
        extra_buffers(share * strtod(words[5], NULL));
        steady_work(end += share * strtod(words[2], NULL));
        extra_work(end += share * strtod(words[3], NULL));
    }
    while (wait(NULL) > 0)
        ;
    return 0;
}
