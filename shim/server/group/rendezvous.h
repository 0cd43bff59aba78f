// Where processes with one address meet: an abstract Unix socket that is named after it. The kernel
// gives a name to one process only, and frees it however that process ends.
#pragma once

#include "shim/server/group/channel.h"

enum rendezvous_role {
    RENDEZVOUS_RETRY,  // try again: the leader is just coming or going
    RENDEZVOUS_MEMBER, // `to_leader` is open
    RENDEZVOUS_LEADER, // `listener` is open
    RENDEZVOUS_ALONE,  // this process can't have such sockets
};

// Never waits. Without a `listener` it does not try to lead.
SERVER_ONLY enum rendezvous_role rendezvous_try(struct channel *to_leader,
                                                struct descriptor *listener);

// True if processes with this address run a release whose messages are of an older version. They
// have a group of their own. `leader` gets its leader's pid, or 0 if that is not visible from here.
SERVER_ONLY bool rendezvous_find_older(pid_t *leader);
