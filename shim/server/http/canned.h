// A whole refusal as one string, for when there is no exchange or no memory to build one with.
#pragma once

#include "shim/base/context.h"

struct canned {
    char text[512];
};

// Its headers are those that Go's errors have.
SERVER_ONLY struct canned canned_refusal(const char *status_line, const char *line);
