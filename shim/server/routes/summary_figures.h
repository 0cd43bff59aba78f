// The summary's figures: totals of the selected processes, and a table of the largest.
#pragma once

#include "shim/report/figures.h"
#include "shim/report/summary.h"
#include "shim/server/routes/routes.h"

// The caller sets the fields up to `has_titles`.
struct summary_figures {
    struct arena *arena;
    struct figures_request request;
    bool is_past, has_titles;

    struct summary_process {
        const struct process_info *info;
        const char *title;
        struct figures figures;
    } * processes;
    size_t count;
    size_t living;        // at the end of the time that is asked for
    struct figures total; // FIGURE_AGE and FIGURE_SHARED are the largest, and the others sums
    int64_t span;         // the part of that time since the first of them started
    int64_t memory;       // in which a page that they share counts once, as far as is known
    int64_t least_memory; // lower than that if it is not known what they share
    struct figures_peaks peaks;
    bool lacks_samples; // of much of the CPU time, in the history
};

// Asks the processes.
SERVER_ONLY void summary_figures_gather(struct summary_figures *figures,
                                        struct selection selection);

// Fills in the summary's figures and table. The totals of two profiles are among them, or are -1 if
// they are not known. `more` is the request that lists every process.
SERVER_ONLY void summary_figures_describe(struct summary_figures *figures, int64_t heap,
                                          int64_t lock_delay, const char *more,
                                          struct summary *summary);
