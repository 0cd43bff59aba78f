// The routes that describe the processes.
#pragma once

#include "shim/server/routes/routes.h"

SERVER_ONLY void overview_index(struct route_context *context);
SERVER_ONLY void overview_processes(struct route_context *context);

// What the index shows, or NULL if the request has been refused. At most `most_alike` processes are
// named for one kind of finding.
SERVER_ONLY const struct index_page *overview_take(struct route_context *context,
                                                   size_t most_alike);
