#include "shim/server/group/rendezvous.h"

#include "encoder/support/hash.h"
#include "shim/base/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

// The number changes with the frames, so that two versions never try to understand each other.
#define NAME_START "pprofshim/1/"

enum { BACKLOG = 4096, STREAM = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK };

static socklen_t make_name(struct sockaddr_un *name) {
    const char *address = settings.address.text;
    char *text = name->sun_path + 1;
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t room = sizeof name->sun_path - 1;
    if ((size_t)snprintf(text, room, NAME_START "%s", address) >= room)
        snprintf(text, room, NAME_START "%" PRIx64, hash_bytes(0, address, strlen(address)));
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text));
}

enum rendezvous_role rendezvous_try(struct channel *to_leader, struct descriptor *listener) {
    struct sockaddr_un name;
    socklen_t size = make_name(&name);
    const struct sockaddr *place = (const struct sockaddr *)&name;
    if (channel_open(to_leader, socket(AF_UNIX, STREAM, 0)) &&
        connect(descriptor_number(&to_leader->socket), place, size) == 0)
        return RENDEZVOUS_MEMBER;
    channel_close(to_leader);
    if (!listener)
        return RENDEZVOUS_UNSETTLED;
    if (descriptor_adopt(listener, socket(AF_UNIX, STREAM, 0)) &&
        bind(descriptor_number(listener), place, size) == 0 &&
        listen(descriptor_number(listener), BACKLOG) == 0)
        return RENDEZVOUS_LEADER;
    bool is_held = errno == EADDRINUSE;
    descriptor_close(listener);
    return is_held ? RENDEZVOUS_UNSETTLED : RENDEZVOUS_ALONE;
}
