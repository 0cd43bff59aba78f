// Where events wait for the server, while a trace is running.
//
// Any thread writes, even from a handler that interrupted its own write; only the server reads.
// Nobody waits: when a buffer is full the event is dropped and counted. There is a fixed number of
// buffers, and a thread's id picks one. So events outlive their thread, and memory has a bound.
#pragma once

#include "encoder/trace.h"
#include "shim/stack/stacks.h"

// A record's stack is a stack_id, and its reason an enum wait_kind. No record is a TRACE_WAIT: a
// TRACE_RESUME stands for the whole wait, so that its two ends are kept or dropped together.
struct trace_entry {
    struct trace_record record;
    int64_t wait_start; // of a TRACE_RESUME; 0 if the server has recorded the start
};

// Adds the entry, which takes over the caller's hold on its stack.
SIGNAL_SAFE void trace_buffers_add(struct trace_entry entry);

// Sets trace_on.
SERVER_ONLY void trace_buffers_open(void);

// Clears trace_on. Frees the memory, unless a writer is still at work: then it is kept for the next
// trace.
SERVER_ONLY void trace_buffers_close(void);

// Gives `take` every entry that is ready, and a TRACE_LOST for those that were dropped.
// To keep an entry's stack, `take` must hold it.
SERVER_ONLY void trace_buffers_drain(void (*take)(const struct trace_entry *entry));
