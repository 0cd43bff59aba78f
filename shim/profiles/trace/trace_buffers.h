// Where events wait for the server, while a trace is running.
//
// Any thread writes, even from a handler that interrupted its own write; only the server reads.
// Nobody waits: when a buffer is full the event is dropped and counted. A thread's id picks its
// buffer, so that one outlives its thread and memory has a bound. Threads seldom share one, and
// may.
#pragma once

#include "shim/stack/stacks.h"

enum trace_entry_kind {
    TRACE_ENTRY_NAME,
    TRACE_ENTRY_CREATE, // of the thread whose record is `object`
    TRACE_ENTRY_START,
    TRACE_ENTRY_EXIT,
    TRACE_ENTRY_WAIT, // a whole one, from `wait_start` until `time`
    TRACE_ENTRY_WAKE_ONE,
    TRACE_ENTRY_WAKE_ALL,
    TRACE_ENTRY_SAMPLE,
    TRACE_ENTRY_LOST, // `object` is how many
};

enum { TRACE_ENTRY_NAME_SIZE = 16 };

struct trace_entry {
    int64_t time;
    stack_id stack; // or 0
    pid_t thread;
    uint8_t kind;   // an enum trace_entry_kind
    uint8_t reason; // an enum wait_kind
    union {
        struct {
            uint64_t object;
            int64_t wait_start;
        };
        char name[TRACE_ENTRY_NAME_SIZE];
    };
};

// Adds the entry, which takes over the caller's hold on its stack.
SIGNAL_SAFE void trace_buffers_add(struct trace_entry entry);

// Sets trace_on.
SERVER_ONLY void trace_buffers_open(void);

// Frees the memory, unless a writer is still at work: then it is kept for the next trace.
SERVER_ONLY void trace_buffers_close(void);

// Gives `take` every entry that is ready, and a TRACE_ENTRY_LOST for those that were dropped.
// To keep an entry's stack, `take` must hold it.
SERVER_ONLY void trace_buffers_drain(void (*take)(const struct trace_entry *entry));
