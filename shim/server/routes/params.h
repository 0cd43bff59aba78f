// The parameters that are ours. Each route says which it takes, and any other of ours is refused
// here, so that none is passed over in silence. Parameters that are not ours are ignored.
#pragma once

#include "shim/report/kinds/kinds.h"
#include "shim/server/http/exchange.h"

// Every route also takes `pid`, `process` and `debug`, which is in each link on Go's index.
enum params_group {
    PARAMS_SECONDS = 1,
    PARAMS_HZ = 2,
    PARAMS_PAST = 4,    // at, ago
    PARAMS_PROFILE = 8, // format, frames, kept, sample_index
    PARAMS_RATES = 16,  // cpu_hz and the like, in a POST
    PARAMS_IDLE = 32,
};

// The groups that a profile's route takes.
SERVER_ONLY unsigned params_of_kind(const struct report_kind *kind);

// False, with the request refused, if it has a parameter of ours that is not in the groups `taken`.
SERVER_ONLY bool params_check(struct exchange *exchange, const char *route, unsigned taken);

SERVER_ONLY bool params_look_back(const struct query *query);
