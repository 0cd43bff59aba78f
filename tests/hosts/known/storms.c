// Far more allocations, waits and mappings than the budget can record, in known shares.
#include "tests/hosts/known/known.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { BLOCK = 1024, LEAKED_A_SECOND = 8000, MAPPING = 16 << 10 };

static _Atomic int64_t bytes[4];
static void *volatile leaked;

// No block is filled: on some processors that is so slow that the churn nearly fits the budget.
#define CHURN(name, index, count)                                                                  \
    SITE void name(void) {                                                                         \
        for (int i = 0; i < (count); i++) {                                                        \
            void *block = malloc(BLOCK);                                                           \
            KEEP(block);                                                                           \
            free(block);                                                                           \
        }                                                                                          \
        bytes[index] += (int64_t)(count)*BLOCK;                                                    \
    }

CHURN(six_tenths, 0, 600)
CHURN(three_tenths, 1, 300)
CHURN(one_tenth, 2, 100)

SITE void churn_for(int64_t time) {
    for (int64_t end = known_cpu() + time; known_cpu() < end;) {
        six_tenths();
        three_tenths();
        one_tenth();
    }
}

SITE void leak(int64_t began) {
    for (int64_t due = (known_now() - began) * LEAKED_A_SECOND / SECOND * BLOCK; bytes[3] < due;
         bytes[3] += BLOCK)
        leaked = malloc(BLOCK);
}

static void report_bytes(void) {
    known_report("six_tenths", bytes[0]);
    known_report("three_tenths", bytes[1]);
    known_report("one_tenth", bytes[2]);
    known_report("leak", bytes[3]);
}

// Long enough for `leaks` to judge. It churns for `busy` of CPU time at the start of each period,
// so that it does as much on a loaded machine.
SITE void leak_beside_churn(int64_t busy, int64_t period) {
    for (int64_t began = known_now(), churned = 0, age;
         (age = known_now() - began) < 20 * SECOND;) {
        if (churned < (age / period + 1) * busy) {
            churn_for(MILLISECOND);
            churned += MILLISECOND;
        } else {
            known_sleep(MILLISECOND);
        }
        leak(began);
    }
    report_bytes();
}

SITE void steady(void) {
    leak_beside_churn(MILLISECOND, 5 * MILLISECOND);
}

SITE void bursts(void) {
    leak_beside_churn(300 * MILLISECOND, 2 * SECOND);
}

SITE void churn(void) {
    churn_for(SECOND);
    report_bytes();
}

SITE void rare_and_large(void) {
    leaked = malloc(256 * MIB);
}

// Terabytes a second, which is so fast that the thread widens its gaps.
SITE void churn_untouched(void) {
    for (int64_t end = known_cpu() + 100 * MILLISECOND; known_cpu() < end;) {
        for (int i = 0; i < 1000; i++) {
            leaked = malloc(64 << 10);
            free(leaked);
        }
    }
}

__attribute__((always_inline)) static inline void build(size_t size) {
    for (size_t held = 0; held < 128 * MIB; held += size)
        leaked = malloc(size);
}

SITE void build_other_size(void) {
    build(16 << 10);
}

SITE void build_same_size(void) {
    known_sleep(SECOND);
    build(64 << 10);
}

// One child's live heap is from before its churn, and the other's from amid it.
SITE void churn_in_children(void) {
    for (int keeps_churn = 0; keeps_churn < 2; keeps_churn++) {
        int done[2];
        if (pipe(done) != 0)
            err(1, "pipe");
        pid_t child = fork();
        if (child == 0) {
            for (int round = 0; round < 4000; round++) {
                for (int i = 0; i < 1000; i++) {
                    leaked = malloc(64 << 10);
                    if (!keeps_churn || round < 2000 || i % 100)
                        free(leaked);
                }
            }
            if (!keeps_churn)
                rare_and_large();
            close(done[1]);
            pause();
        }
        close(done[1]);
        KEEP(read(done[0], &(char){0}, 1));
        known_report(keeps_churn ? "thinned" : "whole", child);
    }
}

// The child plays the later scenes.
SITE void become_child(void) {
    if (fork() != 0) {
        wait(NULL);
        exit(0);
    }
    known_report("child", getpid());
}

SITE void *churn_briefly(void *unused) {
    churn_for(2 * MILLISECOND);
    return unused;
}

SITE void short_threads(void) {
    for (int i = 0; i < 400; i++)
        pthread_join(known_start(churn_briefly, NULL), NULL);
    report_bytes();
}

__attribute__((always_inline)) static inline char *map(size_t size, int protection) {
    char *start = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        err(1, "mmap");
    return start;
}

SITE void map_deep_down(int depth) {
    if (depth)
        map_deep_down(depth - 1);
    else
        KEEP(map(MAPPING, PROT_READ | PROT_WRITE));
    KEEP(&depth);
}

// Its samples, with cold caches, cost more than all the rest that it does. A few are very slow, as
// if the thread had been preempted in them.
SITE void doze(void) {
    for (int i = 0; i < 300; i++) {
        KEEP(map(MAPPING, PROT_READ | PROT_WRITE));
        known_sleep(20 * MILLISECOND);
        if (i % 100 >= 50 && i % 100 < 54) {
            map_deep_down(20000);
            known_sleep(20 * MILLISECOND);
        }
    }
}

static void ignore(int signal) {
    (void)signal;
}

SITE void *raise_for_ever(void *unused) {
    while (raise(SIGUSR1) == 0)
        known_burn(CLOCK_MONOTONIC, known_now() + MILLISECOND / 20);
    return unused;
}

SITE void start_raising(void) {
    signal(SIGUSR1, ignore);
    known_start(raise_for_ever, NULL);
}

SITE void map_through_wrapper(size_t size, int protection) {
    KEEP(map(size, protection));
}

SITE void reserve_and_map(void) {
    map_through_wrapper((size_t)64 << 30, PROT_NONE);
    for (int i = 0; i < 20; i++)
        map_through_wrapper(MAPPING, PROT_READ | PROT_WRITE);
}

// Of each eight mappings, one is kept.
SITE void map_and_keep_some(void) {
    int64_t kept = 0;
    for (int i = 0; i < 80000; i++) {
        char *start = map(MAPPING, PROT_READ | PROT_WRITE);
        *start = 1;
        if (i % 8)
            munmap(start, MAPPING);
        kept += i % 8 == 0;
    }
    known_report("map_and_keep_some", kept * MAPPING);
    known_report("resident", kept * getpagesize());
}

SITE void map_and_unmap(void) {
    for (int i = 0; i < 100001; i++)
        munmap(map(MAPPING, PROT_READ | PROT_WRITE), MAPPING);
}

SITE void *map_and_move(void *unused) {
    for (int i = 0; i < 10000; i++) {
        char *start = map(MAPPING, PROT_NONE);
        mprotect(start, MAPPING, PROT_READ | PROT_WRITE);
        start = mremap(start, MAPPING, (size_t)2 * MAPPING, MREMAP_MAYMOVE);
        if (i % 10)
            munmap(start, (size_t)2 * MAPPING);
        else
            *start = 1;
    }
    return unused;
}

// Threads get each other's addresses before the calls that freed them have been recorded.
SITE void race_for_addresses(void) {
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = known_start(map_and_move, NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    known_report("map_and_move", (int64_t)COUNT(threads) * 1000 * 2 * MAPPING);
    known_report("resident_after_race", (int64_t)COUNT(threads) * 1000 * getpagesize());
}

// As a JIT does. A page that was not sampled as it was opened must get no second chance.
SITE void open_and_flip(void) {
    enum { PAGES = 20000, FLIPS = 6 };
    size_t page = (size_t)getpagesize();
    char *start = map(PAGES * page, PROT_NONE);
    for (size_t i = 0; i < (size_t)PAGES * FLIPS; i++)
        mprotect(start + i % PAGES * page, page,
                 i / PAGES % 2 ? PROT_READ : PROT_READ | PROT_WRITE);
    known_report("open_and_flip", (int64_t)(PAGES * page));
}

static sem_t ping, pong;
enum { ROUNDS = 60000 };

SITE void *answer(void *unused) {
    for (int i = 0; i < ROUNDS; i++) {
        sem_wait(&ping);
        sem_post(&pong);
    }
    return unused;
}

SITE void wait_long(void) {
    struct timespec limit = known_timespec(known_clock(CLOCK_REALTIME) + 300 * MILLISECOND);
    sem_timedwait(&pong, &limit);
}

SITE void ping_pong(void) {
    sem_init(&ping, 0, 0);
    sem_init(&pong, 0, 0);
    pthread_t other = known_start(answer, NULL);
    for (int i = 0; i < ROUNDS; i++) {
        sem_post(&ping);
        sem_wait(&pong);
    }
    int64_t began = known_now();
    wait_long();
    known_report("wait_long", known_now() - began);
    pthread_join(other, NULL);
}

int main(void) {
    static const struct scene scenes[] = {
        {"steady", steady},
        {"bursts", bursts},
        {"doze", doze},
        {"start_raising", start_raising},
        {"churn", churn},
        {"rare_and_large", rare_and_large},
        {"churn_untouched", churn_untouched},
        {"build_other_size", build_other_size},
        {"build_same_size", build_same_size},
        {"churn_in_children", churn_in_children},
        {"become_child", become_child},
        {"reserve_and_map", reserve_and_map},
        {"short_threads", short_threads},
        {"map_and_keep_some", map_and_keep_some},
        {"map_and_unmap", map_and_unmap},
        {"race_for_addresses", race_for_addresses},
        {"open_and_flip", open_and_flip},
        {"ping_pong", ping_pong},
    };
    return known_serve(scenes, COUNT(scenes));
}
