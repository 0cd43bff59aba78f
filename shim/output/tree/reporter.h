// Records this process for its tree's summary, and reports to the collector: see link.h.
//
// It reports at exit, exec or a fatal signal, and ever more seldom before, so that SIGKILL loses
// only the latest part. It reads no symbols of a file that the collector can open.
#pragma once

#include "shim/output/tree/link.h"

// At load and in each forked child.
SERVER_ONLY void reporter_begin(void);

// False if an exec needs no report, since the next program's will cover the little done so far.
SIGNAL_SAFE bool reporter_has_news(void);

// Recording goes on afterwards, in case the process does. `signal` is the one that kills it, or 0.
SERVER_ONLY void reporter_finish(enum link_state state, int signal);
