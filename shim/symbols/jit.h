// Names for generated code, from the perf map that a runtime writes: /tmp/perf-PID.map.
//
// Each line is `START SIZE NAME`, in hex, and a later line replaces an earlier one. Only what was
// added since the last request is read. The offsets of the newest lines are kept; names stay in the
// file until they are needed.
#pragma once

#include "shim/symbols/symbols.h"
#include "shim/symbols/text.h"

// Answers each of `queries`, which are in order of address, with memory from `texts`. Those that
// the map at `path` does not name are `[unknown]`.
SERVER_ONLY void jit_resolve(const char *path, struct symbols_query **queries, size_t count,
                             struct intern *texts, int64_t deadline);
