// Random but reproducible traces, from records as threads make them, with some lost or garbled.
#pragma once

#include "encoder/trace.h"

// Reasons 0 to 3 are a system call, a lock, the network and a sleep. Stack N has N frames, of which
// every third has an inlined call.
struct trace_source story_source(struct allocator *allocator);

// Appends a whole trace of about `steps` records.
void story_write(struct buffer *out, uint64_t seed, size_t steps);
