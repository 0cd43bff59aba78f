// A report is a profile while it is still numbers: a snapshot, and the comments that go with it.
// report/producer.h gives it names.
#pragma once

#include "shim/report/kinds/kinds.h"

struct report {
    const struct report_kind *kind;
    struct arena *arena;
    struct profile *profile; // with its period, times and comments, and no samples yet
    struct snapshot *snapshot;
    bool is_delta, is_past;
    bool keeps_all_frames;     // its taker may set this: see report/callers.h
    bool lacks_inherited_rows; // another process is to show them: see report/inherited.h
    bool marks_inherited_rows; // see inherited_mark
    int64_t outside;           // see kinds_catch_up
    const char *refusal;       // if set, why the history has no answer; there is then no snapshot
};

SERVER_ONLY static inline bool report_cuts_stacks(const struct report *report) {
    return report->kind->charges_caller && !report->keeps_all_frames;
}

// An empty profile of this kind, or NULL.
SERVER_ONLY struct profile *report_start_profile(const struct report_kind *kind,
                                                 struct arena *arena);

// Records a timed profile, waits out a delta, or just reads the counters. NULL if there is no
// memory.
SERVER_ONLY struct report *report_take(const struct report_kind *kind,
                                       const struct report_request *request);

// Sets each name, in the arena, to that of the function at its address, or to NULL.
SERVER_ONLY void report_name_addresses(struct arena *arena, const uintptr_t *addresses,
                                       const char **names, size_t count);

// After a rate in the settings has been changed.
SERVER_ONLY void report_apply_settings(void);
