// The history route, and the parameters that ask a profile for an earlier time.
#pragma once

#include "shim/server/routes/routes.h"

SERVER_ONLY void history_route_answer(struct route_context *context);

// Reads `at` or `ago` as a calendar time, which stays 0 if there is neither. False if refused.
SERVER_ONLY bool history_route_read_moment(struct route_context *context, int64_t *at);

// The same for a profile, which needs the history. It also narrows the selection to the processes
// that had started by the end of `duration`.
SERVER_ONLY bool history_route_read_time(struct route_context *context, int64_t duration,
                                         int64_t *at);

// False, with the request refused, if that time ended before any selected history begins.
SERVER_ONLY bool history_route_reaches(struct route_context *context, int64_t at, int64_t duration);

// Refuses a request for that time which no process has answered. `failure` is why the first did
// not.
SERVER_ONLY void history_route_refuse(struct route_context *context, int64_t at, int64_t duration,
                                      const char *failure);
