// The routes that describe the processes.
#pragma once

#include "shim/server/routes/routes.h"

SERVER_ONLY void overview_index(struct visit *visit);
SERVER_ONLY void overview_processes(struct visit *visit);
