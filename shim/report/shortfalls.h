// A sentence on each thing that we can't see in this process. Both functions return how many.
#pragma once

#include "shim/base/caveats.h"

enum { SHORTFALLS_MAX = WARNINGS_MAX + 12 };

// Those that belong in the comments of every profile.
SERVER_ONLY size_t shortfalls_of_every_profile(const char *sentences[SHORTFALLS_MAX]);

// All of them, for the index.
SERVER_ONLY size_t shortfalls_of_process(const char *sentences[SHORTFALLS_MAX]);
