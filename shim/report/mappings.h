// The mmap profile: inuse_objects and inuse_space of the host's own anonymous mappings.
#pragma once

#include "shim/report/report.h"

SERVER_ONLY void mappings_report_fill(struct profile *profile,
                                      const struct report_request *request);

// How many mappings are live.
SERVER_ONLY int64_t mappings_report_count(void);
