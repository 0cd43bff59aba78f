// The `debug=2` thread dump, in the form of Go's, so that its parsers read it whatever names hold.
//
//     goroutine 12 [sync.Mutex.Lock (worker) on 0x4040 db_lock held by 13 deadlock, 5 minutes]:
#pragma once

#include "encoder/profile.h"
#include "shim/support/buffer.h"

// Whatever is zero or NULL is left out.
struct dump_thread {
    uint64_t id;
    const char *name;
    const char *state; // one of Go's: "running", "sync.Mutex.Lock", ...

    uint64_t object;         // the address of the lock that it waits for
    const char *object_name; // that lock's symbol
    uint64_t holder;         // the thread that holds it
    bool is_deadlocked;
    const char *detail; // any other words, after those
    int64_t minutes;

    const struct profile_location *frames; // leaf first; only lines and function_offset are used
    size_t depth;
    const struct profile_location *created_by;
    uint64_t creator;
};

// Appends one thread, after a blank line unless `out` is empty.
void dump_write(struct buffer *out, const struct dump_thread *thread);

// Appends one frame: two lines for its function, and for each that is inlined there.
void dump_write_frame(struct buffer *out, const struct profile_location *frame);

// Appends a sentence on what the dump lacks, as a line that starts with `#`, after a blank one.
void dump_write_note(struct buffer *out, const char *sentence);
