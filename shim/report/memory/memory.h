// Where the resident memory is. It asks the kernel and our own tables, and never the allocator.
#pragma once

#include "shim/report/memory/breakdown.h"
#include "shim/report/report.h"

// Appends this process's text for the memory route. A total of 0 means that it is not known.
SERVER_ONLY void memory_report_write(struct arena *arena, struct buffer *out,
                                     const struct breakdown *breakdown);

struct memory_process {
    int64_t pid;
    const char *name;
    int64_t resident, proportional[BREAKDOWN_USES];
};

// Appends the totals of several processes, and a list of the largest. It sorts them.
SERVER_ONLY void memory_report_write_totals(struct buffer *out, struct memory_process *processes,
                                            size_t count);

// Appends the `# runtime.MemStats` lines that end the text form of `heap`.
SERVER_ONLY void memory_report_stats(struct arena *arena, struct buffer *out);
