// Answers a question about the past for processes that have exited.
#pragma once

#include "shim/group/gather.h"

// Turns the archive in each answer's bytes into its profile, named and cut, or into a failure.
SERVER_ONLY void archives_read(struct arena *arena, const struct question *question,
                               struct answer *answers, size_t count);
