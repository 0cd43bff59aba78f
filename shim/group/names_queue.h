// The leader's part in group/names.h: passes members' requests on, one at a time.
#pragma once

#include "shim/group/roster.h"

SERVER_ONLY void names_queue_add(struct member *asker, const struct channel_frame *message);
