// One process's figures for the summary, from the points of its history.
#pragma once

#include "shim/report/history/history.h"

// Times on the monotonic clock. Figures are of `from` to `to`, and trends go back to `earlier`.
struct figures_request {
    int64_t earlier, from, to;
    int64_t wants_proportional;
};

enum figure {
    FIGURE_AGE, // at `to`, as far as the history reaches
    FIGURE_CPU,
    FIGURE_EARLIER_CPU,   // before `from`
    FIGURE_UNSAMPLED_CPU, // the part of FIGURE_CPU that the history has no samples of
    // The rest are 0 if the process had gone by `to`.
    FIGURE_THREADS,
    FIGURE_HEAP,
    FIGURE_RESIDENT,
    FIGURE_GROWTH, // of the resident memory; 0 if that fell
    FIGURE_GROWTH_SPAN,
    // If wanted, one of these two: the resident memory with each page divided among the processes
    // that share it; or, where that would be slow to count, the part in files and shared memory.
    FIGURE_PROPORTIONAL,
    FIGURE_SHARED,
    FIGURES,
};

struct figures {
    int64_t of[FIGURES];
};

// Without a history, CPU time is taken to have been spread evenly over the process's life.
SERVER_ONLY struct figures figures_take(const struct figures_request *request);

// Those of a process that has exited. The points are not trusted.
SERVER_ONLY struct figures figures_of_points(const struct history_point *points, size_t count,
                                             const struct figures_request *request);
