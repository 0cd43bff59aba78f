// Sentences that say why this process is profiled less than usual. Every profile has them among its
// comments, and the index shows them.
#pragma once

#include "shim/base/context.h"

#include <stddef.h>

enum { WARNINGS_MAX = 12 };

// `sentence` must be a constant. Adding it again, or past the limit, does nothing.
SIGNAL_SAFE void warnings_add(const char *sentence);

// For a sentence that is no longer true.
SIGNAL_SAFE void warnings_remove(const char *sentence);

// Fills in the sentences, and returns how many there are.
SERVER_ONLY size_t warnings_list(const char *sentences[WARNINGS_MAX]);
