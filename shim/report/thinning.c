#include "shim/report/thinning.h"

#include "shim/base/config/settings.h"
#include "shim/profiles/memory/heap.h"
#include "shim/profiles/memory/mappings.h"
#include "shim/profiles/waits/delay.h"
#include "shim/support/buffer.h"
#include "shim/support/poisson.h"

// NOLINTNEXTLINE(readability-non-const-parameter): a kinds_label
size_t thinning_label(struct counters_label label, struct profile_label *labels, char *text) {
    (void)text;
    labels[0] = (struct profile_label){"one_in", .number = (int64_t)counters_one_in(label)};
    return labels[0].number > 1;
}

// Of a column of amounts. The means are weighted by amount.
struct summary {
    bool is_thinned; // enough to mention
    double one_in;
    double heap_rate;
    double margin; // as a share of the total
};

// The column before it has the counts.
static struct summary summarize(const struct snapshot *snapshot, size_t column) {
    bool is_heap = snapshot->table == &heap_counters;
    int64_t usual = is_heap                                 ? SETTINGS_DEFAULT_HEAP_RATE
                    : snapshot->table == &mappings_counters ? 0
                                                            : DELAY_USUAL;
    double total = 0, one_ins = 0, rates = 0, variance = 0;
    for (const struct snapshot_row *row = snapshot->rows; row < snapshot->rows + snapshot->count;
         row++) {
        double amount = (double)row->values[column], count = (double)row->values[column - 1];
        if (amount <= 0 || row->id >= COUNTERS_LIMIT)
            continue;
        const struct counters_row *source = snapshot_source(snapshot, row);
        double one_in = (double)counters_one_in(source->label);
        double size = amount / (count > 1 ? count : 1);
        total += amount;
        one_ins += amount * one_in;
        rates += is_heap ? amount * heap_sample_bytes(source) : 0;
        variance += amount * size * (one_in / poisson_chance(size, (double)usual) - 1);
    }
    if (total == 0)
        return (struct summary){0};
    return (struct summary){one_ins > 1.1 * total, one_ins / total, rates / total,
                            2 * poisson_square_root(variance) / total};
}

// Once the user has set a rate, that is the one to report.
static int64_t heap_rate_of(struct summary summary) {
    return summary.is_thinned && budget_governs(settings.is_heap_rate_given)
               ? (int64_t)summary.heap_rate
               : settings.heap_rate;
}

int64_t thinning_heap_rate(struct arena *arena) {
    const struct snapshot *snapshot = snapshot_take(arena, &heap_counters, heap_read);
    return heap_rate_of(snapshot ? summarize(snapshot, COUNTERS_AMOUNT) : (struct summary){0});
}

// Only the heap has two columns of amounts, and they share a comment. At the default rate it has
// both even if one is not thinned, since a group merges only comments that are worded alike.
void thinning_annotate(const struct report *report, const struct snapshot *rows) {
    const struct profile_shape *shape = report->kind->shape;
    struct profile *profile = report->profile;
    struct buffer text = {.allocator = profile->allocator};
    bool is_heap = rows->table == &heap_counters, is_thinned = false;
    for (size_t column = COUNTERS_AMOUNT; column < shape->value_count; column += COUNTERS_RISING) {
        struct summary summary = summarize(rows, column);
        if (!summary.is_thinned && (summary.one_in == 0 || settings.is_heap_rate_given))
            continue;
        is_thinned |= summary.is_thinned;
        const char *type = shape->values[column].type;
        bool is_second = text.size > 0;
        if (is_second)
            buffer_format(&text, " %s has one in %.1f MiB", type, summary.heap_rate / MIB);
        else if (is_heap)
            buffer_format(
                &text, "%s has one sample in %.1f MiB on average, so a smaller row may be missing",
                type, summary.heap_rate / MIB);
        else
            buffer_format(&text, "%s has one in %.1f of the usual samples", type, summary.one_in);
        if (is_heap && column == COUNTERS_AMOUNT)
            profile->period = heap_rate_of(summary);
        // What is in use can rise and fall, so the size of its change says little of the noise.
        if (rows == report->snapshot && (!profile->duration_nanos || (report->kind->is_cumulative &&
                                                                      column == COUNTERS_AMOUNT)))
            buffer_format(&text,
                          is_second ? ", and a margin of %.1f%%"
                                    : ". The margin of its total is %.1f%% either way",
                          100 * summary.margin);
        buffer_append_text(&text, ".");
    }
    if (is_thinned)
        profile_add_comment(profile, "To stay within PPROF_BUDGET, %s", text.bytes);
}
