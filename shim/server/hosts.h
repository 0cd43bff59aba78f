// The names by which a client may call us. A web page can point a name of its own at 127.0.0.1, but
// its requests then carry that name in Host.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>

// True if this value of Host is absent (NULL), localhost, an IP address, or in `list`, which is
// PPROF_HOSTS or NULL.
SERVER_ONLY bool hosts_admit(const char *list, const char *host);
