// The change from a base. Rows go by name, so builds, addresses and pids need not match.
#pragma once

#include "shim/support/buffer.h"
#include "shim/tool/noise.h"

// One kind of profile on both sides. Their columns are of one type.
struct comparison {
    const struct section *now, *base;
};

// The difference, as pprof's -diff_base makes it: the base's samples are negated, and have the
// label pprof::base. It has the columns that both sides have, and its total is the base's.
struct section compare_subtract(const struct section *now, const struct section *base);

// The change of the total, or of what --focus has left of it.
struct change {
    struct noise now_noise, base_noise;
    double now, base;
    double now_variance, base_variance;
};

struct change compare_totals(const struct comparison *comparison);

// Two standard errors of `now - factor * base`.
double compare_margin(const struct change *change, double factor);

// Appends a phrase such as `cpu +20.3% ±3.0% (1s to 1.20s)`.
void compare_write_change(struct buffer *out, const struct change *change);

// Appends a line for each function whose growth is beyond chance and explains some of the total's.
void compare_write_causes(struct buffer *out, const struct change *change, bool by_line);
