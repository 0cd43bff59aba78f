// Where the resident memory is. It asks the kernel and our own tables, and never the allocator.
#pragma once

#include "shim/report/report.h"

// Appends the text of the memory route.
SERVER_ONLY void memory_report_write(struct arena *arena, struct buffer *out);

// Appends the `# runtime.MemStats` lines that end the text form of `heap`.
SERVER_ONLY void memory_report_stats(struct arena *arena, struct buffer *out);
