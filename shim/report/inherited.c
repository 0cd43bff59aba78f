#include "shim/report/inherited.h"

// The ancestor's entry, or else the first that is unused, or else the last.
static size_t entry_of(const struct inherited_summary *summary, uint64_t ancestor) {
    size_t entry = 0;
    while (entry + 1 < INHERITED_MAX_ANCESTORS && summary->ancestors[entry].ancestor &&
           summary->ancestors[entry].ancestor != ancestor)
        entry++;
    return entry;
}

struct inherited_summary inherited_summarize(const struct snapshot *snapshot) {
    struct inherited_summary summary = {0};
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct counters_row *source = snapshot_source(snapshot, &snapshot->rows[i]);
        if (counters_is_own(source)) {
            summary.own_count++;
            continue;
        }
        struct inherited_rows *rows = &summary.ancestors[entry_of(&summary, source->origin)];
        rows->ancestor = rows->ancestor ? rows->ancestor : source->origin;
        rows->bytes += snapshot->rows[i].values[COUNTERS_AMOUNT];
        rows->count++;
    }
    return summary;
}

void inherited_keep(struct report *report, const struct inherited_summary *summary,
                    uint32_t owned) {
    struct snapshot *snapshot = report->snapshot;
    size_t count = snapshot->count;
    snapshot->count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct counters_row *source = snapshot_source(snapshot, &snapshot->rows[i]);
        if (counters_is_own(source) || owned >> entry_of(summary, source->origin) & 1)
            snapshot->rows[snapshot->count++] = snapshot->rows[i];
    }
    report->lacks_inherited_rows = snapshot->count != count;
}

void inherited_mark(struct report *report) {
    struct snapshot *snapshot = report->snapshot;
    size_t count = snapshot->count;
    snapshot->count = 0;
    for (struct snapshot_row *row = snapshot->rows; count-- > 0; row++) {
        if (report->kind->is_cumulative && !counters_is_own(snapshot_source(snapshot, row)))
            row->values[COUNTERS_COUNT] = row->values[COUNTERS_AMOUNT] = 0;
        if (!snapshot_is_empty(row))
            snapshot->rows[snapshot->count++] = *row;
    }
    report->marks_inherited_rows = true;
}
