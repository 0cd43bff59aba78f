// The address to serve on.
#pragma once

#include "shim/base/context.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

enum { ADDRESS_LONGEST = 272 };

struct address {
    enum { ADDRESS_OFF, ADDRESS_TCP, ADDRESS_UNIX } kind;
    char host[ADDRESS_LONGEST]; // "" is every interface; for a Unix socket, its path
    unsigned port;

    // Filled in by address_resolve.
    struct sockaddr_storage socket;
    socklen_t socket_size;
    uint64_t directory; // for a Unix socket, a hash of its directory's device and inode, or 0
    char text[ADDRESS_LONGEST]; // one spelling for all ways of writing the same address
};

// Takes any form of PPROF_ADDR, trimmed. Looks nothing up.
HOOK_SAFE bool address_parse(const char *text, struct address *address);

// NULL, or why the address is of no use. A host name other than localhost goes to the resolver,
// which uses the host's heap: call it at load.
HOOK_SAFE const char *address_resolve(struct address *address);

// Once it is resolved.
HOOK_SAFE bool address_is_loopback(const struct address *address);
