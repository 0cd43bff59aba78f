// What a request for a profile asks for.
#pragma once

#include "encoder/top.h"
#include "shim/server/routes/routes.h"

enum profile_format { FORMAT_PPROF, FORMAT_FOLDED, FORMAT_FLAME, FORMAT_TOP, FORMAT_TEXT };

struct profile_params {
    enum profile_format format;
    int64_t debug, duration, hz, at;
    int64_t wait;     // how long the answer takes: the duration, unless it is kept or past
    const char *kept; // the id of a profile that was taken before, or NULL
    size_t column;
    bool has_column, is_delta, drops_idle;
    int64_t keeps_all_frames;
    struct top_options top;
};

// Reads the query into zeroed `params`. False if the request has been refused.
SERVER_ONLY bool profile_params_read(struct route_context *context, struct profile_params *params);
