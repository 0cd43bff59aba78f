// The routes that pass on what processes say, without merging it.
#pragma once

#include "shim/server/routes/routes.h"

// Of the main process.
SERVER_ONLY void relay_cmdline(struct route_context *context);
SERVER_ONLY void relay_symbol(struct route_context *context);
SERVER_ONLY void relay_trace(struct route_context *context);

// Of each process in turn. The second puts their totals first.
SERVER_ONLY void relay_threads(struct route_context *context);
SERVER_ONLY void relay_memory(struct route_context *context);
