// The processes that this one leads, and which of them a request is about.
#pragma once

#include "shim/group/channel.h"
#include "shim/group/process_info.h"

struct member {
    struct member *next;
    struct channel channel;
    struct process_info info;
    int64_t heard, pinged, given_up; // when last
    struct departed *departed;       // its archive, once that has begun to arrive
    bool is_admitted;
    bool is_dismissed; // it has been told to give way
};

// Zero is every process.
struct selection {
    int64_t pid;
    const char *glob; // of the program's name
    int64_t least_age;
    const uint64_t *titled; // the identities of those whose titles match the glob, if no name does
    size_t titled_count;
};

// True while processes wait to join, for whom there is no descriptor or memory.
extern bool roster_is_full;

// Through `next`, with those that are not admitted yet. Any of them may go at a yield.
SERVER_ONLY struct member *roster_first(void);
SERVER_ONLY void roster_add(struct member *member);
SERVER_ONLY void roster_remove(struct member *member);

// A pid for a process that is joining, by which no other here is known. Processes in different PID
// namespaces can have the same one, and then the later gets a multiple of 10,000,000 added.
SERVER_ONLY int64_t roster_unique_pid(const struct process_info *joiner);

// Of those admitted.
SERVER_ONLY size_t roster_count(void);

SERVER_ONLY bool roster_selects(const struct selection *selection, const struct process_info *info);

// Negative if `left` has the better claim to be the main application: the oldest process that is
// not a wrapper.
SERVER_ONLY int roster_compare(const struct process_info *left, const struct process_info *right);

// The main one among the selected processes, this one included. If none is selected, false, and
// `main` is this process.
SERVER_ONLY bool roster_find_main(const struct selection *selection, struct process_info *main);
