// The arithmetic of sampling bytes at random. It is written out because libm would be one more
// library for every host to load, and because it must not touch errno.
#pragma once

#include <stdint.h>

// The chance that `size` bytes hold a sample, at one every `rate` on average: 1 - e^(-size/rate).
// At a rate of 1 or less everything is recorded, so it is 1.
double poisson_chance(double size, double rate);

// The distance to the next sample, from 64 random bits: -rate * ln(uniform).
double poisson_gap(double rate, uint64_t random);

double poisson_square_root(double square);
