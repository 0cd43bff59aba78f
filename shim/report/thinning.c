#include "shim/report/thinning.h"

#include "shim/base/config/settings.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/profiles/waits/delay.h"
#include "shim/support/poisson.h"

#include <stdio.h>

size_t thinning_label(struct counters_label label, struct profile_label *labels) {
    labels[0] = (struct profile_label){"one_in", .number = (int64_t)counters_one_in(label)};
    return labels[0].number > 1;
}

struct sums {
    double amount;
    double thinned; // each row's amount, times its one_in
    double variance;
};

static bool is_notable(struct sums sums) {
    return sums.thinned > 1.1 * sums.amount;
}

// Adds up a column of amounts. The one before it has their counts.
static struct sums add_up(const struct snapshot *snapshot, size_t column) {
    int64_t rate = snapshot->table == &heap_counters       ? SETTINGS_DEFAULT_HEAP_RATE
                   : snapshot->table == &mappings_counters ? 0
                                                           : DELAY_USUAL;
    struct sums sums = {0};
    for (const struct snapshot_row *row = snapshot->rows; row < snapshot->rows + snapshot->count;
         row++) {
        double amount = (double)row->values[column], count = (double)row->values[column - 1];
        if (amount <= 0 || row->id >= COUNTERS_LIMIT)
            continue;
        double one_in = (double)counters_one_in(snapshot_source(snapshot, row)->label);
        double size = amount / (count > 1 ? count : 1);
        sums.amount += amount;
        sums.thinned += amount * one_in;
        sums.variance += amount * size * (one_in / poisson_chance(size, (double)rate) - 1);
    }
    return sums;
}

int64_t thinning_heap_rate(struct arena *arena) {
    const struct snapshot *snapshot = snapshot_take(arena, &heap_counters, heap_read);
    struct sums sums = snapshot ? add_up(snapshot, COUNTERS_AMOUNT) : (struct sums){0};
    return is_notable(sums) ? (int64_t)(sums.thinned / sums.amount * SETTINGS_DEFAULT_HEAP_RATE)
                            : settings.heap_rate;
}

void thinning_annotate(const struct report *report) {
    const struct profile_shape *shape = report->kind->shape;
    struct profile *profile = report->profile;
    bool is_heap = report->snapshot->table == &heap_counters;
    for (size_t column = COUNTERS_AMOUNT; column < shape->value_count; column += COUNTERS_RISING) {
        struct sums sums = add_up(report->snapshot, column);
        if (!is_notable(sums))
            continue;
        double one_in = sums.thinned / sums.amount, rate = one_in * SETTINGS_DEFAULT_HEAP_RATE;
        char real_rate[64];
        if (is_heap)
            snprintf(real_rate, sizeof real_rate, "one sample in %.1f MiB", rate / MIB);
        else
            snprintf(real_rate, sizeof real_rate, "one in %.1f of the usual samples", one_in);
        if (is_heap && column == COUNTERS_AMOUNT)
            profile->period = (int64_t)rate;
        // What is in use can rise and fall, so the size of its change says little of the noise.
        if (profile->duration_nanos && (!report->kind->is_cumulative || column != COUNTERS_AMOUNT))
            continue;
        profile_add_comment(profile,
                            "To stay within PPROF_BUDGET, %s has %s on average, and weighs each "
                            "more. The margin of its total is %.1f%% either way.",
                            shape->values[column].type, real_rate,
                            200 * poisson_square_root(sums.variance) / sums.amount);
    }
}
