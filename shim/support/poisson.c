#include "shim/support/poisson.h"

static const double LN_2 = 0.6931471805599453;
// Past this many mean gaps, the chance of no sample is below a double's precision.
static const double CERTAIN = 37;
// Below this, five terms of the series are exact to 12 digits.
static const double SMALL = 1.0 / 128;
enum { LOGARITHM_TERMS = 10, UNIFORM_BITS = 53 };

double poisson_chance(double size, double rate) {
    if (rate <= 1 || size >= CERTAIN * rate)
        return 1;
    double x = size / rate;
    int halvings = 0;
    for (; x > SMALL; halvings++)
        x /= 2;
    double chance = x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4 * (1 - x / 5))));
    // A sample in twice the bytes is one in either half.
    while (halvings-- > 0)
        chance *= 2 - chance;
    return chance;
}

double poisson_gap(double rate, uint64_t random) {
    // uniform = mantissa / 2^shift, with the mantissa in [1, 2).
    int zeros = __builtin_clzll(random | 1);
    double mantissa = (double)((random | 1) << zeros >> (64 - UNIFORM_BITS)) /
                      (double)(UINT64_C(1) << (UNIFORM_BITS - 1));
    // ln(m) = 2 * (z + z^3/3 + z^5/5 + ...), where z = (m - 1) / (m + 1).
    double z = (mantissa - 1) / (mantissa + 1);
    double sum = 0;
    for (int term = LOGARITHM_TERMS; term-- > 0;)
        sum = sum * z * z + 1.0 / (2 * term + 1);
    double gap = rate * ((zeros + 1) * LN_2 - 2 * z * sum);
    return gap > 0 ? gap : 0;
}

double poisson_square_root(double square) {
    double root = square > 1 ? square : 1;
    // Newton's steps fall toward the root from above.
    for (double next; square > 0 && (next = (root + square / root) / 2) < root;)
        root = next;
    return square > 0 ? root : 0;
}
