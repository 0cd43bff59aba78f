// Lets the host start a thread under a limit on threads, by having another process of the group end
// its server thread. That process is out of the group until its thread returns.
#pragma once

#include "shim/group/roster.h"

// SERVER_JOB_GIVE_WAY: on behalf of this process.
SERVER_ONLY void give_way_ask_group(void);

// In the leader, on behalf of a member.
SERVER_ONLY void give_way_for(const struct member *asker);
