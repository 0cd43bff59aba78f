// The routes that pass on what processes say, without merging it.
#pragma once

#include "shim/server/routes/routes.h"

// Of the main process.
SERVER_ONLY void plain_cmdline(struct visit *visit);
SERVER_ONLY void plain_symbol(struct visit *visit);
SERVER_ONLY void plain_trace(struct visit *visit);

// Of each process in turn.
SERVER_ONLY void plain_threads(struct visit *visit);
SERVER_ONLY void plain_memory(struct visit *visit);
