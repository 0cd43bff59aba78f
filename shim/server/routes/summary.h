// The summary route: one screen on the selected processes, laid out by report/summary.h.
#pragma once

#include "shim/server/routes/routes.h"

SERVER_ONLY void summary_route_answer(struct route_context *context);

// Appends the same text, of the present. The caller has begun its turn. It refuses nothing: what
// can't be had is said in the text. Its working memory is freed before it returns. Without a CPU
// history it records for a second.
SERVER_ONLY void summary_route_write(const struct route_context *context, struct buffer *out);
