// The index's findings on stalls. There is one for each program and kind of stall, however many
// processes have it, and another for those that are still going on, which comes first.
#pragma once

#include "shim/group/process_info.h"
#include "shim/report/stall_list.h"
#include "shim/server/pages/index_findings.h"

// Start one as `{.arena = arena}`.
struct index_stalls {
    struct arena *arena;
    struct index_stalls_finding *findings;
    size_t count, capacity;
};

// Takes in one process's stalls. `process` and the list must last until they are written.
SERVER_ONLY void index_stalls_add(struct index_stalls *stalls, const struct process_info *process,
                                  const struct stall_list *list);

// Adds them to `findings`. `list_link` is the address of all the stalls.
SERVER_ONLY void index_stalls_list(struct index_stalls *stalls, const char *list_link,
                                   bool is_group, struct index_findings *findings);
