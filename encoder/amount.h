// Values in the units that suit their sizes, as pprof writes them: `1.50s`, `512kB`, `42`.
#pragma once

#include <stdint.h>

struct amount {
    char text[40];
};

// `unit` is a sample type's. One that is not of time or bytes is left out.
struct amount amount_format(int64_t value, const char *unit);

// For a column: in the one unit that suits values from `least` to `most`.
struct amount amount_format_among(int64_t value, const char *unit, int64_t least, int64_t most);

// The size of `part` as a percentage of `whole`, such as `12.50%`.
struct amount amount_format_share(int64_t part, int64_t whole);
