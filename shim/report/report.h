// The profiles that this process can give, in one table. The routes, the index and the files at
// exit all follow from it.
#pragma once

#include "encoder/profile.h"
#include "encoder/text.h"
#include "shim/base/arena.h"

// On a heap, peak or mmap sample, when `for_group` is set: the identity (self.identity) of the
// ancestor that made the allocation, if that was not this process. Numeric.
#define REPORT_INHERITED_LABEL "inherited_from"

struct report_request {
    struct arena *arena; // holds the result

    // How long to record a timed profile, or the gap of a delta, or 0 for a snapshot. The wait is a
    // task_sleep, so task_hurry ends it early, with a valid profile of the time so far.
    int64_t duration;
    int64_t hz; // for a timed profile; 0 means the setting

    bool since_start;  // a timed profile that also counts the CPU time that no earlier one has
    int64_t *cpu_mark; // for a series: the host's CPU time when the last one ended, and then this
    bool for_group;
};

struct report_kind {
    const char *name;
    const char *alias;     // or NULL
    const char *file_name; // its TYPE among the files at exit, or NULL if it is not one of them
    const char *purpose;   // a line on when to use it
    const struct profile_shape *shape;
    bool is_timed;      // else a snapshot, which has a debug=1 form
    bool has_delta;     // a snapshot that takes a duration
    bool is_cumulative; // scrapers subtract one scrape from the next
    bool is_memory;     // written when memory passes PPROF_DUMP_AT
    enum text_form form;

    void (*fill)(struct profile *profile, const struct report_request *request);
    int64_t (*count)(void); // for the index, cheaply; NULL if timed
};

// In kinds.c. Ends with a row of zeros.
extern const struct report_kind report_kinds[];

// By name or alias; NULL if there is none.
SERVER_ONLY const struct report_kind *report_find(const char *name);

// NULL if there was no memory.
SERVER_ONLY struct profile *report_take(const struct report_kind *kind,
                                        const struct report_request *request);

// Sets each name, in the arena, to that of the function at its address, or to NULL.
SERVER_ONLY void report_name_addresses(struct arena *arena, const uintptr_t *addresses,
                                       const char **names, size_t count);

// After a rate in the settings has been changed.
SERVER_ONLY void report_apply_settings(void);
