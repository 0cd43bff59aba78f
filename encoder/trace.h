// Execution traces in the `go 1.22` format, from raw records of what threads did.
//
// Go's reader gives up at the first event that doesn't follow from those before it. So records are
// only hints here: any sequence of them, with any part missing, gives a valid trace.
//
// A thread is a goroutine and an M with its id, on a P of its own. P 0 carries our notes.
#pragma once

#include "encoder/profile.h"
#include "shim/support/buffer.h"

enum trace_kind {
    TRACE_NAME,     // the thread exists, and is called `name`
    TRACE_CREATE,   // it is about to create the thread that starts with the same `object`
    TRACE_START,    // it is new
    TRACE_EXIT,     // it is gone
    TRACE_WAIT,     // it starts to wait, for `reason`; saying so again changes nothing
    TRACE_RESUME,   // its wait is over, by a wake of `object` unless that is 0
    TRACE_WAKE_ONE, // it is about to let a waiter on `object` go on
    TRACE_WAKE_ALL,
    TRACE_SAMPLE, // it was on a CPU
    TRACE_LOST,   // `object` of its records are missing from here on; thread 0 is any thread
    TRACE_HEAP,   // the process has `object` bytes in use
};

enum { TRACE_NAME_SIZE = 16 };

struct trace_record {
    int64_t time; // in nanoseconds
    uint32_t thread;
    uint8_t kind;
    uint8_t reason;
    union {
        struct {
            uint64_t object;
            uint32_t stack; // the caller's number for it, or 0
        };
        char name[TRACE_NAME_SIZE];
    };
};

// Go's reader takes no more frames in a stack.
enum { TRACE_MAX_DEPTH = 128 };

struct trace_stack {
    uint32_t number;
    const struct profile_location *frames; // leaf first
    size_t depth;
};

struct trace_source {
    // By a record's `reason`. Go's sync profile has those that contain "sync", its net profile has
    // "network", and NULL is a system call.
    const char *const *reasons;
    size_t reason_count;
    // Finds the frames of each stack's number. They must last until trace_write returns.
    void (*describe)(struct trace_stack *stacks, size_t count, void *context);
    void *context;
};

// A stretch of the trace that a reader can take by itself.
struct trace_generation {
    // In any order, but those of one thread with one time in the order in which they happened.
    struct trace_record *records;
    size_t count;
    // Later records only help to pair waits with their wakers, and are to be given again.
    int64_t end;
    bool is_last;           // ends every open wait, so that it counts in the profiles
    bool lists_all_threads; // every living thread has a record here, so any other is gone
    // The viewer needs about 2 KB a wait. Past this many the shortest are left out, with a note.
    size_t most_waits;
    const char *const *notes;
    size_t note_count;

    // Set by trace_write, which sorts the records: how many of them it is done with, and how many
    // waits it showed.
    size_t used, waits;
};

// The first bytes of the file.
extern const char trace_header[16];

struct trace;

// A trace that begins at `start`, or NULL. It takes memory by the most threads alive at once.
struct trace *trace_create(struct allocator *allocator, const struct trace_source *source,
                           int64_t start);

// Appends the next generation. Working memory comes from the buffer's allocator. If that or the
// trace's own has failed, the trace can't go on.
void trace_write(struct buffer *out, struct trace *trace, struct trace_generation *generation);
