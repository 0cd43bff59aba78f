// Two tasks at the two ends of a channel, for tests of the group's messages.
#pragma once

#include "shim/group/channel.h"

typedef void pair_side(struct channel *channel);

// Runs both until they have returned. Each channel is closed when its side returns.
void pair_run(pair_side *first, pair_side *second);

// Sends the frames that a fuzzer's bytes describe. Each is a byte for its kind, two for its size,
// and its bytes. A kind of 0xff sends the bytes with no frame around them.
void pair_send_frames(struct channel *channel, uint64_t call, const uint8_t *bytes, size_t size);
