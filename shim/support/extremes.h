// The smaller and the larger of two signed numbers.
#pragma once

#include <stdint.h>

static inline int64_t smaller(int64_t left, int64_t right) {
    return left < right ? left : right;
}

static inline int64_t larger(int64_t left, int64_t right) {
    return left > right ? left : right;
}
