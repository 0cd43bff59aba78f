// The routes that describe the processes.
#pragma once

#include "shim/server/routes/routes.h"

SERVER_ONLY void overview_index(struct route_context *context);
SERVER_ONLY void overview_processes(struct route_context *context);
