// One process's figures for the summary, from the points of its history.
#pragma once

#include "shim/report/history/history.h"

// Times on the monotonic clock. Figures are of `from` to `to`, and trends go back to `earlier`.
struct figures_request {
    int64_t earlier, from, to;
    int64_t wants_proportional;
};

#define FIGURES_SLICE (10 * SECOND)
enum { FIGURES_SLICE_COUNT = 30 };

enum figure {
    FIGURE_AGE, // at `to`, as far as the history reaches
    FIGURE_CPU,
    FIGURE_EARLIER_CPU,   // before `from`
    FIGURE_UNSAMPLED_CPU, // the part of FIGURE_CPU that the history has no samples of
    // These, up to the slices, are 0 if the process had gone by `to`.
    FIGURE_THREADS,
    FIGURE_HEAP,
    FIGURE_RESIDENT,
    FIGURE_GROWTH, // of the resident memory; 0 if that fell
    FIGURE_GROWTH_SPAN,
    // If wanted, one of these two: the resident memory with each page divided among the processes
    // that share it; or, where that would be slow to count, the part in files and shared memory.
    FIGURE_PROPORTIONAL,
    FIGURE_SHARED,
    FIGURE_SLICES, // the CPU time in each slice, from `to` backward
    FIGURES = FIGURE_SLICES + FIGURES_SLICE_COUNT,
};

struct figures {
    int64_t of[FIGURES];
};

// Slices with far more CPU time than the latest `span` has otherwise.
struct figures_peaks {
    bool has_surge;    // the latest one
    int64_t burst_ago; // how long before `to` the largest one before the span began; or 0
};
SERVER_ONLY struct figures_peaks figures_find_peaks(const struct figures *figures, int64_t span);

// Without a history, CPU time is taken to have been spread evenly over the process's life.
SERVER_ONLY struct figures figures_take(const struct figures_request *request);

// Those of a process that has exited. The points are not trusted.
SERVER_ONLY struct figures figures_of_points(const struct history_point *points, size_t count,
                                             const struct figures_request *request);
