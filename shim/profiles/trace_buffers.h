// Where events wait for the server, while a trace is running.
//
// Any thread writes, even from a handler that interrupted its own write; only the server reads.
// Nobody waits: when a buffer is full the event is dropped and counted. A thread's id picks its
// buffer, so that one outlives its thread and memory has a bound. Threads seldom share one, and
// may.
#pragma once

#include "encoder/trace.h"
#include "shim/stack/tally.h"

struct trace_entry {
    int64_t time;
    const struct tally_stack *stack; // or NULL; good until the buffers are closed
    pid_t thread;
    uint8_t kind; // an enum trace_kind; TRACE_RESUME stands for a whole wait
    uint8_t reason;
    union {
        struct {
            uint64_t object;
            int64_t wait_start;
        };
        char name[TRACE_NAME_SIZE];
    };
};

// Adds the entry, with a stack of these frames unless `depth` is 0.
SIGNAL_SAFE void trace_buffers_add(struct trace_entry entry, const frame *frames, size_t depth);

// Sets trace_on. False if there is no memory.
SERVER_ONLY bool trace_buffers_open(void);

// Frees the memory, unless a writer is still at work: then it is kept for the next trace.
SERVER_ONLY void trace_buffers_close(void);

// Gives `take` every entry that is ready, and a TRACE_LOST for those that were dropped.
SERVER_ONLY void trace_buffers_drain(void (*take)(const struct trace_entry *entry));

// As an entry would have it; NULL if the table of stacks is full.
SERVER_ONLY const struct tally_stack *trace_buffers_stack(const frame *frames, size_t depth);
