// Who may ask. A token, if there is one, is the only guard. Without one, a loopback port checks
// Host, and the default address also checks the client's user.
#pragma once

#include "shim/server/http/exchange.h"

// Once a request's head is in: refuses the request, unless it may be answered.
SERVER_ONLY void access_check(struct exchange *exchange);
