// The connection between a member and its leader: frames, in both directions.
//
// Any task may send, and never waits to. One task receives, and meanwhile writes what is queued.
// Both ends are on one machine and speak one version, so structures go as they lie in memory.
#pragma once

#include "shim/base/io/task.h"
#include "shim/base/memory/arena.h"
#include "shim/support/buffer.h"
#include <sys/socket.h>

#define CHANNEL_LARGEST_FRAME (64 * KIB)

enum channel_kind {
    // Admission, in this order.
    CHANNEL_HELLO,
    CHANNEL_CHALLENGE,
    CHANNEL_RESPONSE,
    CHANNEL_VERDICT,
    // From the leader.
    CHANNEL_ASK,   // a question and its details
    CHANNEL_HURRY, // answer now, with what there is
    CHANNEL_PING,
    CHANNEL_GRANT,    // a struct shares_grant
    CHANNEL_NAMES,    // a part of the reply to names_call; an empty one ends it
    CHANNEL_GIVE_WAY, // see group/give_way.h
    // From a member.
    CHANNEL_PART,    // of an answer
    CHANNEL_END,     // its last part
    CHANNEL_REFUSAL, // a line in place of it
    CHANNEL_PONG,
    CHANNEL_NEED_THREAD,
    CHANNEL_ARCHIVE,     // a part of one; an empty part ends it
    CHANNEL_NEED_NAMES,  // a struct names_request
    CHANNEL_OFFER_BUILD, // a struct builds_offer
    CHANNEL_DEMAND,      // a struct shares_demand, before the parts of a profile
    CHANNEL_STALLS,      // a list of them, before an archive
    CHANNEL_TIME,        // a struct totals_time to add to a gathering's, before those too
};

struct channel_frame {
    uint32_t kind;
    uint32_t size;
    uint64_t call; // which question it is about
    const char *bytes;
};

// Zero is a closed channel. It must not move while open.
struct channel {
    struct descriptor socket;
    struct task *receiver;
    struct ucred peer; // once peer_identify has been called
    struct arena arena;
    struct buffer incoming, outgoing;
    size_t taken; // of `incoming`
};

// Takes over what socket or accept returned, as descriptor_adopt does.
SERVER_ONLY bool channel_open(struct channel *channel, int number);
SERVER_ONLY void channel_close(struct channel *channel);

// The next frame, whose bytes are not aligned and last until the next call. False at the deadline,
// and if the channel is broken.
SERVER_ONLY bool channel_receive(struct channel *channel, struct channel_frame *frame,
                                 int64_t deadline);

// The same, for a frame that must be of this kind and size.
SERVER_ONLY bool channel_expect(struct channel *channel, enum channel_kind kind, void *bytes,
                                size_t size, int64_t deadline);

// False if the channel is broken, as it becomes if the peer lets too much pile up.
SERVER_ONLY bool channel_send(struct channel *channel, enum channel_kind kind, uint64_t call,
                              const void *bytes, size_t size);

// Waits until the kernel has all that was sent. False if the channel is broken.
SERVER_ONLY bool channel_drain(struct channel *channel);
