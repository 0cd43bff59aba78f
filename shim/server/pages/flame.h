// A profile as a flame graph: one page that works offline.
//
// The page is a head, which needs no data, and then one tail. Sending the head before a timed
// profile is taken lets the browser show its progress.
#pragma once

#include "encoder/profile.h"
#include "shim/base/context.h"
#include "shim/server/pages/page.h"
#include "shim/support/buffer.h"

struct flame_head {
    const char *name;    // of the profile, as in its route
    const char *program; // whose it is
    int64_t wait_nanos;  // how long until the tail, or 0
    bool is_file;        // no server of ours stands behind it, wherever it is published
};

SERVER_ONLY void flame_write_head(struct buffer *page, const struct flame_head *head);

struct flame_view {
    size_t column;    // the value shown first
    bool is_delta;    // it shows growth and shrinkage
    const char *kept; // the id by which the server has the profile, or ""
};

// The tail.
SERVER_ONLY void flame_write_profile(struct buffer *page, const struct profile *profile,
                                     const struct flame_view *view);

// The tail, if there is no profile after all.
SERVER_ONLY void flame_write_error(struct buffer *page, const char *line);
