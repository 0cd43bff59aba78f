// A thousand functions with debug information, all private, so that one object can be linked
// hundreds of times into a very large program. Each copy allocates once as the program starts.
#include <stdlib.h>

#define ONE(name)                                                                                  \
    __attribute__((used)) static long name(long first, long second) {                              \
        struct {                                                                                   \
            long a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z;     \
        } record;                                                                                  \
        record.a = first * second;                                                                 \
        return record.a;                                                                           \
    }
// clang-format off
#define TEN(n) ONE(n##0) ONE(n##1) ONE(n##2) ONE(n##3) ONE(n##4) \
    ONE(n##5) ONE(n##6) ONE(n##7) ONE(n##8) ONE(n##9)
#define HUNDRED(n) TEN(n##0) TEN(n##1) TEN(n##2) TEN(n##3) TEN(n##4) \
    TEN(n##5) TEN(n##6) TEN(n##7) TEN(n##8) TEN(n##9)

HUNDRED(ballast_0) HUNDRED(ballast_1) HUNDRED(ballast_2) HUNDRED(ballast_3) HUNDRED(ballast_4)
HUNDRED(ballast_5) HUNDRED(ballast_6) HUNDRED(ballast_7) HUNDRED(ballast_8) HUNDRED(ballast_9)

__attribute__((constructor)) static void ballast_allocate(void) {
    void *volatile block = malloc(8 << 20);
    free(block);
}
// clang-format on
