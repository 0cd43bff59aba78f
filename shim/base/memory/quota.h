// How much we may map under the host's RLIMIT_AS and RLIMIT_DATA: a quarter of the limit, and no
// more than half of what the host has left. Without those limits there is no quota.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stddef.h>

// Counts bytes that are about to be mapped. False, with a caveat in every profile, if they don't
// fit.
SIGNAL_SAFE bool quota_take(size_t size);
SIGNAL_SAFE void quota_give_back(size_t size);

// All that we have mapped, touched or not.
SIGNAL_SAFE size_t quota_held(void);

// Whether a thread's spare stack fits. Those may use only half of the quota, which leaves the rest
// for samples and reports.
SIGNAL_SAFE bool quota_allows_thread(size_t size);

// True if the quota is small enough for a few hundred threads' stacks to matter.
SIGNAL_SAFE bool quota_is_tight(void);

// Notes what the host is using, at most twice a second, and only under a limit.
SERVER_ONLY void quota_watch_host(void);

// Of the two limits, the one that the process has used most of. Zeros if it has neither.
struct quota_level {
    size_t used, limit;
};
SERVER_ONLY struct quota_level quota_nearest_limit(void);
