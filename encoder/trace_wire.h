// The bytes of one generation of a trace: batches of events, and the strings and stacks they use.
//
// A batch is `1, generation, M, base time, length, payload`. Types are a byte, numbers are LEB128.
#pragma once

#include "encoder/trace.h"
#include "shim/support/intern.h"
#include "shim/support/table.h"

// Go's events, with their arguments.
enum trace_event {
    TRACE_EVENT_PROC_START = 10,    // P, its sequence number
    TRACE_EVENT_PROC_STOP = 11,     //
    TRACE_EVENT_PROC_STATUS = 13,   // P, status
    TRACE_EVENT_GO_CREATE = 14,     // G, its stack, the creator's stack
    TRACE_EVENT_GO_START = 16,      // G, its sequence number
    TRACE_EVENT_GO_DESTROY = 17,    //
    TRACE_EVENT_GO_STOP = 19,       // reason, stack
    TRACE_EVENT_GO_BLOCK = 20,      // reason, stack
    TRACE_EVENT_GO_UNBLOCK = 21,    // G, its sequence number, the waker's stack
    TRACE_EVENT_SYSCALL_BEGIN = 22, // the P's sequence number, stack
    TRACE_EVENT_SYSCALL_END = 23,   //
    TRACE_EVENT_GO_STATUS = 25,     // G, M, status
    TRACE_EVENT_HEAP = 37,          // bytes
    TRACE_EVENT_HEAP_GOAL = 38,     // bytes
    TRACE_EVENT_GO_LABEL = 39,      // string
    TRACE_EVENT_LOG = 44,           // task, category, message, stack
};

// Zero is an empty one.
struct trace_batch {
    struct buffer payload;
    uint64_t base_time, last_time;
};

struct trace_wire {
    struct buffer *out;
    uint64_t generation;
    // Of the next event. Each moves it on, so the reader's order is the order of writing.
    uint64_t time;

    struct intern strings;
    struct trace_batch samples, stack_batch;
    struct table stack_ids, name_ids;
    uint32_t last_stack_id;
    struct trace_stack *stacks; // those still to be described
    size_t stack_count, stack_capacity;
};

void trace_wire_start(struct trace_wire *wire, struct buffer *out, uint64_t generation,
                      uint64_t time);

// The ids by which events name a string, one of the caller's stacks, and a stack of one made-up
// frame.
uint64_t trace_wire_string(struct trace_wire *wire, const char *text);
uint64_t trace_wire_stack(struct trace_wire *wire, uint32_t number);
uint64_t trace_wire_name(struct trace_wire *wire, const char *name);

// Adds an event to a thread's batch. It takes as many arguments as its type has.
void trace_wire_event(struct trace_wire *wire, struct trace_batch *batch, uint64_t thread,
                      enum trace_event type, const uint64_t arguments[4]);
void trace_wire_flush(struct trace_wire *wire, struct trace_batch *batch, uint64_t thread);

void trace_wire_sample(struct trace_wire *wire, uint64_t thread, uint64_t proc, uint64_t stack);

// Writes the samples and the tables, once every thread's batch is flushed.
void trace_wire_finish(struct trace_wire *wire, const struct trace_source *source);
