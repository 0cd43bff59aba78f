// The rows that a forked child has from its ancestors. In a group's profile each ancestor's rows
// must count once, so the leader says which process is to show them.
#pragma once

#include "shim/report/report.h"

// Any further ancestors are counted with the last.
enum { INHERITED_MAX_ANCESTORS = 8 };

struct inherited_rows {
    uint64_t ancestor; // its identity; 0 if this entry is unused
    int64_t bytes;
    uint64_t count;
};

// What a snapshot has, by who recorded it.
struct inherited_summary {
    uint64_t own_count;
    struct inherited_rows ancestors[INHERITED_MAX_ANCESTORS];
};

SERVER_ONLY struct inherited_summary inherited_summarize(const struct snapshot *snapshot);

// Drops the rows of the ancestors whose bit is clear in `owned`.
SERVER_ONLY void inherited_keep(struct report *report, const struct inherited_summary *summary,
                                uint32_t owned);

// For a profile that is added to its ancestors' later, as files are. What they allocated is left
// out. What this process still holds of it stays, with the label `inherited`.
SERVER_ONLY void inherited_mark(struct report *report);
