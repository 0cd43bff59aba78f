// Whose socket is at the other end of an IPv4 connection on loopback, as far as the kernel shows.
#pragma once

#include "shim/server/http/connection.h"

enum socket_owner {
    SOCKET_OWNER_SHOWN,
    SOCKET_OWNER_HIDDEN, // the kernel lists no sockets, or not that one
    SOCKET_OWNER_GONE,   // it has been closed, and the kernel forgets the owner of such a socket
    SOCKET_OWNER_RETRY,  // there was no descriptor or memory with which to ask
};

// Sets `user` if it is shown. It may have to read a list of every socket, and yields meanwhile.
SERVER_ONLY enum socket_owner socket_owner_of_peer(struct connection *connection, uid_t *user);

// How the root of the machine appears in this user namespace: as 0, as another number, or as the
// overflow id that stands for all who have none. If /proc has gone, it gives its last answer.
SERVER_ONLY uid_t socket_owner_outer_root(void);
