// Gives back what an old process no longer needs: idle rows, then their stacks, then their
// functions and modules.
#pragma once

#include "shim/base/context.h"

// Reclaims now, without yielding.
SERVER_ONLY void reclaim_once(void);

// The job that a table posts when it passes its high-water mark. While a table stays large it is
// also reclaimed from time to time, since rows become idle without any being added.
SERVER_ONLY void reclaim_job(void);
