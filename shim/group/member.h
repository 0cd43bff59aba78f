// A member's end of the group: a task for each question from the leader. A member listens on
// nothing, so only the leader that it accepted can read it.
#pragma once

#include "shim/group/channel.h"

// Answers until the channel breaks. Tasks may look at `channel` after that, so it must stay put.
SERVER_ONLY void member_run(struct channel *channel);

// Sends a frame. False if this process has no leader.
SERVER_ONLY bool member_tell_leader(enum channel_kind kind, uint64_t call, const void *bytes,
                                    size_t size);

SIGNAL_SAFE bool member_has_leader(void);

// Waits until the kernel has all that was sent to the leader.
SERVER_ONLY void member_flush(int64_t deadline);

// True once the leader has asked this process a timed question.
SIGNAL_SAFE bool member_has_been_timed(void);

// How many timed questions are still to be answered.
SIGNAL_SAFE int member_timed_count(void);

// Has them answered now, since this process is leaving. Each wakes the calling task as it ends,
// so that task must last until member_timed_count is 0.
SERVER_ONLY void member_hurry_all(void);
