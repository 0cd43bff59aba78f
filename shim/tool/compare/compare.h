// The change from a base. Rows go by name, so builds, addresses and pids need not match.
#pragma once

#include "encoder/amount.h"
#include "encoder/top.h"
#include "shim/tool/compare/noise.h"

// A section of the sources, and the same of the base, whose profile is NULL without --base.
struct pair {
    struct section now, base;
};

// The difference, as pprof's -diff_base makes it: the base's samples are negated, and have the
// label pprof::base. It has the columns that both sides have, and its total is the base's.
struct section compare_subtract(const struct pair *pair);

// Appends the table of that difference, under the change of the total.
void compare_write(struct buffer *out, const struct pair *pair, struct top_options options);

// The change of the total, or of what --focus has left of it.
struct change {
    struct noise now_noise, base_noise;
    double now, base;
    double now_variance, base_variance;
};

struct change compare_totals(const struct pair *pair);

// The change of a part of each side.
struct change compare_parts(struct change change, struct noise_part now, struct noise_part base);

// Two standard errors of `now - factor * base`.
double compare_margin(const struct change *change, double factor);

// Appends a phrase such as `cpu +20.3% ±3.0% (1s to 1.20s)`.
void compare_write_change(struct buffer *out, const struct change *change);

// In the unit of the change's column.
struct amount compare_spell(const struct change *change, double amount);

// A copy whose samples' values may be changed. It shares everything else.
struct profile compare_copy_samples(const struct profile *profile);
