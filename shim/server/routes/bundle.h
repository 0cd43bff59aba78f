// The route that packs what other routes answer into one .tar.gz, to attach to a ticket.
//
// It has no token and no environment, and no command line either, since that may hold a password.
#pragma once

#include "shim/server/routes/routes.h"

SERVER_ONLY void bundle_answer(struct route_context *context);
