// The routes that pass on what processes say, without merging it.
#pragma once

#include "shim/server/routes/routes.h"

// Of the main process.
SERVER_ONLY void relay_cmdline(struct visit *visit);
SERVER_ONLY void relay_symbol(struct visit *visit);
SERVER_ONLY void relay_trace(struct visit *visit);

// Of each process in turn.
SERVER_ONLY void relay_threads(struct visit *visit);
SERVER_ONLY void relay_memory(struct visit *visit);
