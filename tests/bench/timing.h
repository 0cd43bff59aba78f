// Clocks and statistics for the benchmark programs.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

static inline double timing_now(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static inline int timing_compare(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static inline double timing_percentile(double *values, size_t count, size_t percent) {
    qsort(values, count, sizeof *values, timing_compare);
    return values[count * percent / 100];
}

// Nanoseconds for one of `work`'s repetitions: the median of batches that each last long enough to
// hold their share of CPU and heap samples.
static inline double timing_each(clockid_t clock, void (*work)(long), long step) {
    enum { BATCHES = 3, BATCH_NANOSECONDS = 10000000 };
    double batches[BATCHES];
    work(step);
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = timing_now(clock), elapsed;
        long done = 0;
        do {
            work(step);
            done += step;
            elapsed = timing_now(clock) - start;
        } while (elapsed < BATCH_NANOSECONDS);
        batches[batch] = elapsed / (double)done;
    }
    return timing_percentile(batches, BATCHES, 50);
}
