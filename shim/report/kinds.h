// The functions behind the rows of report_kinds. Each is in the file that starts its name.
#pragma once

#include "shim/report/report.h"

// Fills an empty profile of its kind's shape.
typedef void kinds_fill(struct profile *profile, const struct report_request *request);

SERVER_ONLY kinds_fill cpu_report_fill, wall_report_fill;
SERVER_ONLY kinds_fill heap_report_fill, heap_report_fill_peak;
SERVER_ONLY kinds_fill mappings_report_fill;
SERVER_ONLY kinds_fill waits_report_fill_block, waits_report_fill_mutex;
SERVER_ONLY kinds_fill threads_report_fill, threads_report_fill_created;

// The frequency for a timed profile; 0, with a comment, if sampling is off.
SERVER_ONLY int64_t cpu_report_choose_hz(struct profile *profile,
                                         const struct report_request *request);

// How many mappings are live.
SERVER_ONLY int64_t mappings_report_count(void);

// The sentence for a program whose allocator passes no hook.
extern const char heap_report_bypassed[];
