// The profiles that this process can give, in one table. The routes, the index and the files at
// exit all follow from it. A new profile needs a recorder, which fills a table of counters, and a
// row here.
#pragma once

#include "encoder/profile.h"
#include "encoder/text.h"
#include "shim/base/caveats.h"
#include "shim/profiles/store/snapshot.h"
#include "shim/report/totals.h"

struct report_request {
    struct arena *arena; // holds the result

    // How long to record a timed profile, or the gap of a delta, or 0 for a snapshot. The wait is a
    // task_sleep, so task_hurry ends it early, with a valid profile of the time so far.
    int64_t duration;
    int64_t hz; // for a timed profile; 0 means the setting

    int64_t at;        // if not 0, the calendar time to answer for, from the history and at once
    bool since_start;  // a timed profile that also counts the CPU time that no earlier one has
    int64_t *cpu_mark; // for one of several in a row: the host's CPU time when the last one ended
    // If set, a CPU profile fills it in, and the caller says what time is left out.
    struct totals_span *span;
};

// Fills a table for one request, and says in the profile what is missing from it.
typedef void kinds_record(struct profile *profile, const struct report_request *request,
                          struct counters *table);

// Sets the period or the time of a lasting table's profile, and says what it leaves out by design.
typedef void kinds_annotate(struct profile *profile);

// Brings a lasting table up to date, and returns a running total from outside it. The second is
// given that total, or for a delta its growth, to compare with the rows.
typedef int64_t kinds_catch_up(struct arena *arena);
typedef void kinds_reconcile(struct profile *profile, const struct snapshot *rows, int64_t outside);

// Turns a row's label into at most four of the profile's, and returns how many. Any text that they
// need goes in `text`.
enum { KINDS_LABEL_TEXT_SIZE = 256 };
typedef size_t kinds_label(struct counters_label label, struct profile_label *labels, char *text);

struct report_kind {
    const char *name;
    const char *alias;     // or NULL
    const char *file_name; // its TYPE among the files at exit, or NULL if it is not one of them
    const char *purpose;   // a line on when to use it
    const struct profile_shape *shape;
    bool is_timed;       // else a snapshot, which has a debug=1 form
    bool has_delta;      // a snapshot that takes a duration
    bool has_rate;       // it takes `hz`
    bool has_past;       // it takes `at`
    bool has_idle;       // it takes `idle`
    bool is_cumulative;  // scrapers subtract one scrape from the next
    bool is_memory;      // written when memory passes PPROF_DUMP_AT
    bool is_rare;        // it has a file only if its table has rows
    bool charges_caller; // past library frames; see shim/report/callers.h
    enum totals_memory shows;
    enum caveat_topic topic;
    enum text_form form;

    // It has one of these two.
    struct counters *table;
    kinds_record *record;

    snapshot_reader *read;
    kinds_label *label;       // or NULL
    kinds_annotate *annotate; // or NULL
    int64_t (*count)(void);   // for the index; NULL if timed, or to count the table's rows
    void (*annotate_delta)(struct profile *profile, const struct snapshot *delta); // or NULL

    // Both or neither.
    kinds_catch_up *catch_up;
    kinds_reconcile *reconcile;

    struct counters *samples; // the history's table, for a timed profile that has a past

    // Or NULL: replaces the rows whose own stacks would mislead.
    void (*regroup)(struct arena *arena, struct profile *profile, struct snapshot *snapshot);
};

// Ends with a row of zeros.
extern const struct report_kind report_kinds[];

// By name or alias; NULL if there is none.
SERVER_ONLY const struct report_kind *kinds_find(const char *name);

// The number that the index shows beside a profile. It is cheap to get.
SERVER_ONLY int64_t kinds_count(const struct report_kind *kind);

// The functions behind the rows. Each is in the file that starts its name.
SERVER_ONLY kinds_record cpu_report_record, wall_report_record, threads_report_record;
SERVER_ONLY kinds_annotate heap_report_annotate, heap_report_annotate_peak;
SERVER_ONLY kinds_annotate heap_report_explain_objects;
SERVER_ONLY kinds_annotate mappings_report_annotate, wall_report_annotate;
SERVER_ONLY kinds_annotate waits_report_annotate_block, waits_report_annotate_mutex;
SERVER_ONLY kinds_catch_up waits_report_catch_up_block, waits_report_catch_up_mutex;
SERVER_ONLY kinds_reconcile waits_report_reconcile_block, waits_report_reconcile_mutex;
SERVER_ONLY snapshot_reader mappings_report_read, waits_report_read, threads_report_read_created;
SERVER_ONLY kinds_label heap_report_label, wall_report_label, waits_report_label;
SERVER_ONLY kinds_label threads_report_label, threads_report_state_label;
SERVER_ONLY int64_t mappings_report_count(void);
SERVER_ONLY int64_t stalls_report_count(void);
SERVER_ONLY int64_t threads_report_count(void);
SERVER_ONLY int64_t threads_report_count_created(void);

// Gives a finished profile its PROFILE_COUNTED_BYTES, if it is of this process's whole heap.
SERVER_ONLY void heap_report_add_count(struct profile *profile);
SERVER_ONLY void heap_report_annotate_delta(struct profile *profile, const struct snapshot *delta);
SERVER_ONLY kinds_record leaks_report_record, faults_report_record;
SERVER_ONLY kinds_label leaks_report_label, stalls_report_label;
SERVER_ONLY snapshot_reader stalls_report_read;
SERVER_ONLY kinds_annotate stalls_report_annotate;

// The frequency for a timed profile; 0, with a comment, if sampling is off.
SERVER_ONLY int64_t cpu_report_choose_hz(struct profile *profile,
                                         const struct report_request *request);
