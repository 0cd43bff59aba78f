// The route of every row of report_kinds.
#pragma once

#include "shim/server/routes/routes.h"

SERVER_ONLY void profiles_answer(struct route_context *context);
