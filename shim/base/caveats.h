// A caveat is a sentence on something that this process's profiles miss, or that is wrong with the
// process. Profiles, pages and text all take theirs from report/caveat_list.h.
//
// This file keeps those that are noticed in passing, by a hook or a signal handler.
#pragma once

#include "shim/base/context.h"

#include <stddef.h>

// Which profiles have a caveat among their comments. The index shows them all.
enum caveat_topic {
    CAVEAT_EVERY_PROFILE,
    CAVEAT_RUNNING, // the CPU profile, and those of CAVEAT_THREADS
    CAVEAT_HEAP,
    CAVEAT_MAPPINGS,
    CAVEAT_LOCKS,
    CAVEAT_THREADS,
    CAVEAT_NO_PROFILE,
    CAVEAT_TOPICS,
};

// `sentence` must be a constant. Adding it again, or past the limit for a topic, does nothing.
enum { CAVEATS_PER_TOPIC = 12 };
SIGNAL_SAFE void caveats_add(enum caveat_topic topic, const char *sentence);

// The sentences that have been added, from index 0; then NULL.
SERVER_ONLY const char *caveats_get(enum caveat_topic topic, size_t index);
