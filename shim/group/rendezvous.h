// Where processes with one address meet: an abstract Unix socket that is named after it. The kernel
// gives a name to one process only, and frees it however that process ends.
#pragma once

#include "shim/group/channel.h"

enum rendezvous_role {
    RENDEZVOUS_RETRY,  // try again: the leader is just coming or going
    RENDEZVOUS_MEMBER, // `to_leader` is open
    RENDEZVOUS_LEADER, // `listener` is open
    RENDEZVOUS_ALONE,  // this process can't have such sockets
};

// Never waits. Without a `listener` it does not try to lead.
SERVER_ONLY enum rendezvous_role rendezvous_try(struct channel *to_leader,
                                                struct descriptor *listener);
