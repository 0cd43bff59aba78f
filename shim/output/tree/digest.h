// In the collector: turns the census and the sums into the summary's text.
#pragma once

#include "shim/output/tree/link.h"
#include "shim/support/buffer.h"

// What is known of the root once it has ended.
struct digest_end {
    char name[LINK_NAME_SIZE], last_name[LINK_NAME_SIZE]; // an exec may have changed it
    bool is_announced;                                    // by the root, rather than seen in /proc
    int signal;
    int64_t elapsed;
    struct link_usage usage_at_start, usage;
};

SERVER_ONLY void digest_write(struct arena *arena, struct buffer *out,
                              const struct digest_end *end);
