// Reports of earlier moments, from the history.
#pragma once

#include "shim/report/history/history.h"
#include "shim/report/report.h"

// The span of `points` that answers a request for the calendar time `at` and the `duration` after
// it. Sets the profile's times, and says how far they differ from the request. NULL, or why there
// is no answer.
SERVER_ONLY const char *past_choose_span(const struct history_point *points, size_t count,
                                         const struct report_kind *kind,
                                         const struct report_request *request,
                                         struct profile *profile, struct history_span *span);

// Fills in the report's snapshot, or else its refusal.
SERVER_ONLY void past_take(struct report *report, const struct report_request *request);

// The history's number for the table behind a kind that has a past.
SERVER_ONLY enum history_table past_table_of(const struct report_kind *kind);
