// The stalls of several processes, one by one: stalls?debug=1, and those in the history's JSON.
#pragma once

#include "shim/server/routes/routes.h"

// True of a request for the list, rather than for the profile.
SERVER_ONLY bool stalls_route_is_asked(const struct route_context *context);
SERVER_ONLY void stalls_route_answer(struct route_context *context);

// Appends one process's stalls as a JSON array. `offset` turns their times into calendar times.
SERVER_ONLY void stalls_route_write_json(struct buffer *out, const struct stall_list *list,
                                         int64_t offset);
