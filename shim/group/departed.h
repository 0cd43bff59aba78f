// The histories that members left with the leader as they exited: see report/history/archive.h.
#pragma once

#include "shim/group/roster.h"

// A script's commands and a server's child for each request must exit without delay.
#define DEPARTED_SHORTEST_LIFE (2 * SECOND)

// In a member. True if it has lived long enough to have a history worth leaving.
SIGNAL_SAFE bool departed_has_archive(void);
SERVER_ONLY void departed_send_archive(void);

struct departed {
    struct departed *next;
    struct process_info info;
    int64_t ended; // 0 until its archive is whole and it has gone
    struct arena arena;
    struct buffer archive;
    struct buffer stalls;   // see report/stall_list.h
    struct buffer accepted; // see group/builds.h
    bool is_whole;
};

// In the leader: a member's offer of a build, its stalls or a part of its archive, and its leaving.
SERVER_ONLY void departed_on_offer(struct member *member, const struct channel_frame *message);
SERVER_ONLY void departed_on_frame(struct member *member, const struct channel_frame *message);
SERVER_ONLY void departed_on_leave(struct member *member);

// Those still within PPROF_HISTORY, latest first, through `next`. Any may go at a yield.
SERVER_ONLY const struct departed *departed_first(void);
