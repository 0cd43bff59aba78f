// Uses CPU time in the function that it is written in.
#pragma once

#include <time.h>

#define APART __attribute__((noipa))

static inline long cpu_micros(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#define SPIN(micros)                                                                               \
    for (long end = cpu_micros() + (micros); cpu_micros() < end;)                                  \
        for (int turn = 0; turn < 100000; turn++)                                                  \
    __asm__ volatile("")

// The static functions of store.cc.
extern void (*const store_work)(long), (*const store_flush)(long);
