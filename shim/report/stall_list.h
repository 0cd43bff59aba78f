// This process's latest stalls, with names, in the form in which they go to the leader.
#pragma once

#include "shim/base/clock.h"
#include "shim/base/memory/arena.h"
#include "shim/profiles/stalls/stall_log.h"
#include "shim/support/buffer.h"

// Which stalls are wanted: those that overlap this time, on the monotonic clock.
struct stall_list_request {
    int64_t from, to;
    // The bytes that stacks may take, the newest first. With 0, as for the index, there are no
    // comments or names of locks either.
    int64_t stacks_size;
    int64_t is_exiting; // so nothing is going on any more, and debug information gets little time
};

// Every stall, without stacks.
#define STALL_LIST_BRIEF (&(struct stall_list_request){.to = NEVER})

SERVER_ONLY static inline bool stall_list_is_wanted(const struct stall_list_request *request,
                                                    const struct stall *stall) {
    return stall->began <= request->to &&
           (stall->is_ongoing || stall->began + stall->length >= request->from);
}

// Appends the list.
SERVER_ONLY void stall_list_write(struct arena *arena, const struct stall_list_request *request,
                                  struct buffer *out);

struct stall_list_entry {
    struct stall stall;    // with no stack
    const char *lock_name; // or ""
    const char *frames;    // as in the thread dump, or "" if there was no space
};

// A list that has been read. It points into the bytes.
struct stall_list {
    struct stall_list_entry *entries; // newest first
    size_t count;
    bool is_full;         // the log has dropped some
    const char *comments; // on what is missing, a line each
    size_t size;          // of the bytes that it took
};

// The bytes are not trusted, and may go on after the list. One that can't be read is empty, and
// takes them all.
SERVER_ONLY struct stall_list stall_list_read(struct arena *arena, const char *bytes, size_t size);
