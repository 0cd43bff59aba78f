// A value in the unit that suits its size, as pprof writes it: `1.50s`, `512kB`, `42`.
#pragma once

#include <stdint.h>

struct amount {
    char text[40];
};

// `unit` is a sample type's. One that is not of time or bytes is left out.
struct amount amount_format(int64_t value, const char *unit);
