// The profiles behind recent flame graphs, so that a page's address can name its very data.
//
// They are kept for an hour and within 8 MiB, by the process that holds the port. Those that were
// asked for least lately go first.
#pragma once

#include "encoder/profile.h"
#include "shim/base/memory/arena.h"

// The profile's id, in `arena`; or "" if it is too large to keep.
SERVER_ONLY const char *kept_add(struct arena *arena, const char *route,
                                 const struct profile *profile);

// A copy in `arena`, or NULL.
SERVER_ONLY struct profile *kept_find(struct arena *arena, const char *route, const char *id);
