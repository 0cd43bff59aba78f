// Collects one profile from the processes of the group, for any sink. Each process ranks and names
// its own rows, within its share of the limits, and this one merges them.
#pragma once

#include "shim/group/roster.h"
#include "shim/report/fold.h"

struct collect_request {
    const struct report_kind *kind;
    struct selection selection;
    int64_t duration, hz, at; // as in a report's request
    struct fold_limits limits;
    bool is_scrape;        // see report/scrape.h
    bool is_labelled;      // samples say which process they are from even if it is alone
    bool keeps_all_frames; // see report/callers.h
};

// NULL if there is no memory, or if no process answered; then `failure` is set to the reason. Any
// other process that did not answer is named in the comments. A task_hurry ends a timed profile
// early. Add no sample to the result.
SERVER_ONLY struct profile *collect(struct arena *arena, const struct collect_request *request,
                                    const char **failure);
