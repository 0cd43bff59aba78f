// Judges the stacks of a collected heap, where a rise may be only garbage.
//
// Such a stack's level counts what has outlived a full collection, so it moves only at one. But
// those grow rare as a heap grows. So newer objects count too, for a stack that has lost few old
// ones.
#pragma once

#include "shim/report/history/levels.h"

// Whether the stack's old objects may be counted before a full collection has tested them.
SERVER_ONLY bool collected_keeps_its_objects(const struct levels_stack *stack);

// Whether full collections bear out a gain in the latest cells, which ended at the age `end`.
SERVER_ONLY bool collected_confirm(const struct levels *levels, const struct levels_stack *stack,
                                   size_t cells, int64_t end, double gain);

// The longest steady rise in the runtime's own count of survivors, up to its latest full
// collection. It is zeros if there is none.
struct collected_rise {
    double bytes;
    int64_t span;
};
SERVER_ONLY struct collected_rise collected_find_rise(void);
