// Brings the threads' events to every trace in progress.
//
// One task of its own empties the buffers, so they don't overflow while a trace is naming frames or
// waiting for its client. It also adds what no hook reports: the heap's size, and waits inside
// libc.
#pragma once

#include "encoder/trace.h"
#include "shim/base/clock.h"
#include "shim/base/memory/arena.h"

// Records are at most this late, unless a thread or the server was kept from running.
#define TRACE_FEED_DELAY (150 * MILLISECOND)

// A subscriber that has this many records waiting loses further ones.
enum { TRACE_FEED_BACKLOG = 256 << 10 };

struct trace_records {
    struct trace_record *items;
    size_t count, capacity;
};

// Start one as `{.arena = arena, .start = start, .end = end}`.
struct trace_subscriber {
    struct arena *arena;
    int64_t start, end;
    struct trace_records collected; // the subscriber's to change, even across a yield

    struct trace_records waiting;
    uint64_t lost;
    int64_t surveyed;
    struct trace_subscriber *next;
};

// Starts recording, and collects the threads that are there. False if there is no memory.
SERVER_ONLY bool trace_feed_join(struct trace_subscriber *subscriber);
SERVER_ONLY void trace_feed_leave(struct trace_subscriber *subscriber);

// Adds to `collected` all that has happened, and a record of every thread and its open wait. A
// record's stack is an id in the store, which is held while anyone subscribes.
//
// A wait whose thread is awake is left for that thread to report. Returns when the earliest of
// those began, or INT64_MAX.
SERVER_ONLY int64_t trace_feed_collect(struct trace_subscriber *subscriber);
