// The summary route: one screen on the selected processes, laid out by report/summary.h.
#pragma once

#include "shim/server/routes/routes.h"

SERVER_ONLY void summary_route_answer(struct route_context *context);
