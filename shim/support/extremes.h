// The smaller and the larger of two signed numbers.
#pragma once

#include <stdint.h>

static inline int64_t smaller(int64_t left, int64_t right) {
    return left < right ? left : right;
}

static inline int64_t larger(int64_t left, int64_t right) {
    return left > right ? left : right;
}

// The same for fractions. fmin and fmax are in libm, which we don't load.
static inline double lesser(double left, double right) {
    return left < right ? left : right;
}

static inline double greater(double left, double right) {
    return left > right ? left : right;
}
