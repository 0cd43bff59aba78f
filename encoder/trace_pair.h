// What must be known about a generation's records before the first is written: their order, who
// woke whom, and which waits are too many to show.
#pragma once

#include "encoder/trace.h"

// One for each record. Records are numbered from 1, and 0 is none.
struct trace_link {
    // Of a wake or a create, the first record that it caused, and of that one the next.
    // Of a wait, its resume.
    uint32_t next;
    uint32_t earlier; // of a wake or a create: the last unused one of the same object before it
    bool is_left_out;
};

struct trace_omission {
    size_t waits;
    int64_t longest, total;
};

// Sorts the records, and sets `used` and `waits`. NULL if there is no memory.
struct trace_link *trace_pair(struct allocator *allocator, struct trace_generation *generation,
                              struct trace_omission *omission);
