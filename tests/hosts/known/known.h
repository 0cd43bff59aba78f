// For hosts that do known work on request, and measure it themselves.
//
// A host prints "ready". Each line of input then names a scene, and is answered with one line of
// NAME=NUMBER words: whatever the scene passed to known_report.
#pragma once

#include <err.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// A function that keeps its own name and frame.
#if __has_attribute(noipa)
#define SITE __attribute__((noipa)) static
#else
#define SITE __attribute__((noinline)) static
#endif

#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)
#define MIB ((size_t)1 << 20)

struct scene {
    const char *name;
    void (*play)(void);
};

static inline int64_t known_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline int64_t known_now(void) {
    return known_clock(CLOCK_MONOTONIC);
}

static inline int64_t known_cpu(void) {
    return known_clock(CLOCK_THREAD_CPUTIME_ID);
}

static inline struct timespec known_timespec(int64_t nanoseconds) {
    struct timespec result = {nanoseconds / SECOND, nanoseconds % SECOND};
    return result;
}

static inline void known_sleep(int64_t nanoseconds) {
    struct timespec span = known_timespec(nanoseconds);
    if (nanosleep(&span, NULL) != 0)
        err(1, "nanosleep");
}

// Computes in the caller's own frame until `clock` reads `end`, and returns the CPU time used.
__attribute__((always_inline)) static inline int64_t known_burn(clockid_t clock, int64_t end) {
    int64_t start = known_cpu();
    while (known_clock(clock) < end)
        for (long i = 0; i < 30000; i++)
            KEEP(i);
    return known_cpu() - start;
}

static inline void known_name(const char *name) {
    pthread_setname_np(pthread_self(), name);
}

__attribute__((always_inline)) static inline pthread_t known_start(void *(*run)(void *),
                                                                   void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0)
        errx(1, "pthread_create");
    return thread;
}

static inline void known_report(const char *name, int64_t value) {
    printf("%s=%lld ", name, (long long)value);
}

__attribute__((unused)) SITE int known_serve(const struct scene *scenes, size_t count) {
    setlinebuf(stdout);
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin); puts("")) {
        line[strcspn(line, "\n")] = 0;
        size_t index = 0;
        while (index < count && strcmp(line, scenes[index].name) != 0)
            index++;
        if (index == count)
            errx(2, "no scene is named %s", line);
        scenes[index].play();
    }
    return 0;
}
