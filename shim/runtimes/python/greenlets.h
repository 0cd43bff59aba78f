// Parked greenlets, which are what gevent and eventlet run requests in.
#pragma once

#include "shim/runtimes/python/python.h"

// The operations that runtime.h describes. A sample has no greenlets: finding them takes too long.
SERVER_ONLY void python_greenlets_find(struct coroutine_search *search);
SERVER_ONLY void python_greenlets_add_caveat(struct coroutine_caveats *caveats);
