// The change from a base. Rows go by name, so builds, addresses and pids need not match.
#pragma once

#include "encoder/top.h"
#include "shim/tool/noise.h"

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

// Two standard errors of `now - factor * base`.
double compare_margin(const struct change *change, double factor);

// Appends a phrase such as `cpu +20.3% ±3.0% (1s to 1.20s)`.
void compare_write_change(struct buffer *out, const struct change *change);

// Appends a line for each function whose growth is beyond chance and explains some of the total's.
void compare_write_causes(struct buffer *out, const struct change *change, bool by_line);
