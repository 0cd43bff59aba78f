#include "shim/report/inherited.h"

// The column of bytes, in every profile that can be inherited.
enum { BYTES_COLUMN = 1 };

// The ancestor's entry, or else the first that is unused, or else the last.
static size_t place_of(const struct inherited_summary *summary, uint64_t ancestor) {
    size_t place = 0;
    while (place + 1 < INHERITED_MAX_ANCESTORS && summary->ancestors[place].ancestor &&
           summary->ancestors[place].ancestor != ancestor)
        place++;
    return place;
}

struct inherited_summary inherited_summarize(const struct snapshot *snapshot) {
    struct inherited_summary summary = {0};
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct counters_row *source = snapshot_source(snapshot, &snapshot->rows[i]);
        if (counters_is_own(source)) {
            summary.own_count++;
            continue;
        }
        struct inherited_rows *rows = &summary.ancestors[place_of(&summary, source->origin)];
        rows->ancestor = rows->ancestor ? rows->ancestor : source->origin;
        rows->bytes += snapshot->rows[i].values[BYTES_COLUMN];
        rows->count++;
    }
    return summary;
}

bool inherited_keep(struct snapshot *snapshot, const struct inherited_summary *summary,
                    uint32_t owned) {
    size_t count = snapshot->count;
    snapshot->count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct counters_row *source = snapshot_source(snapshot, &snapshot->rows[i]);
        if (counters_is_own(source) || owned >> place_of(summary, source->origin) & 1)
            snapshot->rows[snapshot->count++] = snapshot->rows[i];
    }
    return snapshot->count == count;
}
