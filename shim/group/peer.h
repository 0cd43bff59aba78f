// Whether the kernel vouches for the process at the other end of a Unix socket.
#pragma once

#include "shim/base/io/descriptor.h"
#include "shim/group/channel.h"

#include <sys/socket.h>

// Its user and its pid, which is 0 if it is in a namespace that we can't see into.
SERVER_ONLY struct ucred peer_credentials(struct descriptor *socket);

// The same, and sets `channel->peer`. On some kernels it has to wait for the peer's first message.
SERVER_ONLY struct ucred peer_identify(struct channel *channel);

// True if it has our user now, and did not connect as a stranger.
SERVER_ONLY bool peer_is_still_own_user(struct ucred peer);

// True of our own user, of this process's ancestors, and of the descendants of this process or of
// one that it leads.
SERVER_ONLY bool peer_is_related(struct ucred peer);

// True of those, and of root.
SERVER_ONLY bool peer_is_trusted(struct ucred peer);
