// The processes that have gone and whose history is not here, so that an answer about their time
// can say that they are missing from it.
#pragma once

#include "shim/base/memory/arena.h"
#include "shim/group/roster.h"

enum lost_cause { LOST_NO_ARCHIVE, LOST_ARCHIVE_DROPPED, LOST_LEADER };

SERVER_ONLY void lost_note(const struct process_info *info, int64_t ended, enum lost_cause cause);

// A sentence on the selected ones that were still running at the calendar time `at` or later, or
// NULL if there are none, or only short-lived ones and fewer than `least_short_lived`.
SERVER_ONLY const char *lost_describe(struct arena *arena, const struct selection *selection,
                                      int64_t at, size_t least_short_lived);

// The same for those that ended without running their exit path. It needs the history to be on.
SERVER_ONLY const char *lost_describe_deaths(struct arena *arena, const struct selection *selection,
                                             int64_t at);
