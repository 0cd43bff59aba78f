// workload [-t THREADS] [-s STACKS] [-l LIVE_MIB] [-m MEMBERS] [-c CONTENDERS] [-p PRELOAD]
//          [-x PROGRAM]
//
// Grows to the given size and prints "ready". Each line of input then names a piece of work, and is
// answered with the nanoseconds that one repetition took. PRELOAD goes to the PROGRAM it starts.
#include "tests/bench/timing.h"

#include <err.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ESCAPE(value) __asm__ volatile("" : : "r"(value) : "memory")

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t started;

enum { MAX_CONTENDERS = 64 };
static long contenders = 2;
static char *program = "/bin/true";

static void allocate_pairs(long count) {
    for (long i = 0; i < count; i++) {
        void *block = malloc(16 + (i & 7) * 16);
        ESCAPE(block);
        free(block);
    }
}

static void lock_pairs(long count) {
    for (long i = 0; i < count; i++) {
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
    }
}

// A lock call that fails at once.
static void relock(long count) {
    pthread_mutex_t held = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    for (long i = 0; i < count; i++)
        pthread_mutex_lock(&held);
    pthread_mutex_unlock(&held);
}

static void *contender(void *count) {
    static volatile long shared;
    for (long i = 0; i < (long)count; i++) {
        pthread_mutex_lock(&lock);
        for (int step = 0; step < 20; step++)
            shared++;
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void contend(long count) {
    pthread_t threads[MAX_CONTENDERS];
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    // Left to the scheduler, they may share one processor for a while, and then never contend.
    for (int i = 0, processor = -1; i < contenders; i++) {
        do
            processor = (processor + 1) % CPU_SETSIZE;
        while (!CPU_ISSET(processor, &allowed));
        CPU_ZERO(&one);
        CPU_SET(processor, &one);
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setaffinity_np(&attributes, sizeof one, &one);
        pthread_create(&threads[i], &attributes, contender, (void *)(count / contenders));
        pthread_attr_destroy(&attributes);
    }
    for (int i = 0; i < contenders; i++)
        pthread_join(threads[i], NULL);
}

static void reap(pid_t child) {
    int status;
    if (waitpid(child, &status, 0) != child || status != 0)
        errx(1, "a child failed");
}

static void fork_children(long count) {
    for (long i = 0; i < count; i++) {
        pid_t child = fork();
        if (child == 0)
            exit(0);
        reap(child);
    }
}

static void start_programs(long count) {
    char *arguments[] = {program, NULL};
    for (long i = 0; i < count; i++) {
        pid_t child;
        if (posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ) != 0)
            errx(1, "cannot start %s", arguments[0]);
        reap(child);
    }
}

static const struct {
    const char *name;
    clockid_t clock;
    void (*work)(long);
    long step;
} works[] = {
    {"malloc\n", CLOCK_THREAD_CPUTIME_ID, allocate_pairs, 50000},
    {"lock\n", CLOCK_THREAD_CPUTIME_ID, lock_pairs, 100000},
    {"relock\n", CLOCK_THREAD_CPUTIME_ID, relock, 100000},
    {"contend\n", CLOCK_MONOTONIC, contend, 96000},
    {"fork\n", CLOCK_MONOTONIC, fork_children, 5},
    {"start\n", CLOCK_MONOTONIC, start_programs, 2},
};

// Allocates and computes once, so that whatever a profiler keeps for a thread has been touched.
static void *idle(void *unused) {
    static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    void *block = malloc(4 << 20);
    ESCAPE(block);
    free(block);
    pthread_barrier_wait(&started);
    pthread_mutex_lock(&guard);
    while (pthread_cond_wait(&never, &guard) == 0)
        ;
    return unused;
}

// Each bit of `path` picks one of two call sites, so each path is a stack of its own.
__attribute__((noinline)) static void allocate_along(long path, int depth) {
    if (depth == 0) {
        void *block = malloc(8 << 20);
        ESCAPE(block);
        free(block);
    } else if (path & 1) {
        allocate_along(path >> 1, depth - 1);
        __asm__ volatile("nop");
    } else {
        allocate_along(path >> 1, depth - 1);
        __asm__ volatile("nop; nop");
    }
}

static void hold_heap(long mebibytes) {
    enum { BLOCK = 64 << 10 };
    static void **last;
    for (long i = 0; i < (mebibytes << 20) / BLOCK; i++) {
        void **block = malloc(BLOCK);
        if (!block)
            err(1, "malloc");
        *block = last;
        last = block;
    }
}

static void add_threads(long count) {
    pthread_t thread;
    pthread_barrier_init(&started, NULL, count + 1);
    for (long i = 0; i < count; i++)
        if (pthread_create(&thread, NULL, idle, NULL) != 0)
            errx(1, "cannot start thread %ld", i);
    pthread_barrier_wait(&started);
}

static void add_stacks(long count) {
    for (long path = 0; path < count; path++)
        allocate_along(path, 18);
}

static void add_members(long count) {
    for (long i = 1; i < count; i++) {
        if (fork() == 0) {
            add_stacks(100);
            hold_heap(16);
            for (;;)
                pause();
        }
    }
}

int main(int count, char **arguments) {
    for (int option; (option = getopt(count, arguments, "t:s:l:m:c:p:x:")) != -1;) {
        long number = optarg ? strtol(optarg, NULL, 10) : 0;
        if (option == 't')
            add_threads(number);
        else if (option == 's')
            add_stacks(number);
        else if (option == 'l')
            hold_heap(number);
        else if (option == 'm')
            add_members(number);
        else if (option == 'c' && number > 0 && number <= MAX_CONTENDERS)
            contenders = number;
        else if (option == 'p' && optarg)
            setenv("LD_PRELOAD", optarg, 1);
        else if (option == 'x' && optarg)
            program = optarg;
        else
            return 2;
    }
    setlinebuf(stdout);
    puts("ready");
    for (char line[32]; fgets(line, sizeof line, stdin);)
        for (size_t i = 0; i < sizeof works / sizeof *works; i++)
            if (strcmp(line, works[i].name) == 0)
                printf("%f\n", timing_each(works[i].clock, works[i].work, works[i].step));
    return 0;
}
