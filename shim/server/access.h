// Who may ask. A token, if there is one, is the only guard. Without one, a loopback port checks
// Host, and the default address also checks the client's user.
#pragma once

#include "shim/server/http/exchange.h"

// Call it once a request's head is in. False if it has refused the request.
SERVER_ONLY bool access_check(struct exchange *exchange);
