// Reports of earlier moments, from the history.
#pragma once

#include "shim/report/history/history.h"
#include "shim/report/report.h"

// A time this far outside the history is still answered: clocks differ a little, and a pasted time
// has been cut to a whole second.
#define PAST_LEEWAY SECOND

// The span of `points` that answers a request for the calendar time `at` and the `duration` after
// it. Sets the profile's times and period, and says what the history lacks there. NULL, or why
// there is no answer.
SERVER_ONLY const char *past_choose_span(const struct history_point *points, size_t count,
                                         const struct report_kind *kind,
                                         const struct report_request *request,
                                         struct profile *profile, struct history_span *span);

// Fills in the report's snapshot, or else its refusal.
SERVER_ONLY void past_take(struct report *report, const struct report_request *request);

// The history's number for the table behind a kind that has a past.
SERVER_ONLY enum history_table past_table_of(const struct report_kind *kind);

// The times that the answers to one request are really of. Each process has points of its own.
struct past_coverage {
    int64_t at, duration; // as asked for; the caller sets these
    int64_t nearest;
    struct past_range {
        int64_t least, most;
    } times, durations;
};

// Takes in one process's answer, which is not trusted.
SERVER_ONLY void past_cover(struct past_coverage *coverage, const struct profile *answer);

// Gives the reply those times, as its own and in one comment.
SERVER_ONLY void past_state_coverage(const struct past_coverage *coverage, struct profile *profile);
