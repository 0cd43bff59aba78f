// What is wrong with this process, as far as a quick look can tell. The index opens with these.
#pragma once

#include "shim/base/memory/arena.h"

enum finding { FINDING_DEADLOCK, FINDING_MEMORY, FINDING_LOSSES, FINDINGS };

// A sentence in the arena, or "" if there is nothing of this kind.
SERVER_ONLY const char *findings_describe(struct arena *arena, enum finding finding);
