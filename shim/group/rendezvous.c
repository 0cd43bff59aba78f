#include "shim/group/rendezvous.h"

#include "shim/base/config/settings.h"
#include "shim/support/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

// The version of the messages. Raise it in any release that changes a frame, a structure that is
// sent, or the order of settings_table or report_kinds. It is part of the socket's name, so
// processes of different versions never exchange a message.
enum { VERSION = 5 };

enum { BACKLOG = 4096, STREAM = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK };

static socklen_t make_name(struct sockaddr_un *name) {
    // One path can be different files to processes in different mount namespaces.
    char address[ADDRESS_LONGEST + 32];
    uint64_t directory = settings.address.directory;
    snprintf(address, sizeof address, directory ? "%s/%" PRIx64 : "%s", settings.address.text,
             directory);
    char *text = name->sun_path + 1;
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t capacity = sizeof name->sun_path - 1;
    if ((size_t)snprintf(text, capacity, "pprofshim/%d/%s", VERSION, address) >= capacity)
        snprintf(text, capacity, "pprofshim/%d/%" PRIx64, VERSION,
                 hash_bytes(0, address, strlen(address)));
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text));
}

enum rendezvous_role rendezvous_try(struct channel *to_leader, struct descriptor *listener) {
    struct sockaddr_un name;
    socklen_t size = make_name(&name);
    const struct sockaddr *address = (const struct sockaddr *)&name;
    // A socket that has failed to connect can still listen, so one does for either role.
    struct descriptor temporary, *opened = listener ? listener : &temporary;
    enum rendezvous_role role = listener ? RENDEZVOUS_ALONE : RENDEZVOUS_RETRY;
    if (!descriptor_adopt(opened, socket(AF_UNIX, STREAM, 0)))
        return role;
    int number = descriptor_number(opened);
    if (KERNEL(connect, number, address, size) == 0)
        role = channel_open(to_leader, (int)KERNEL(fcntl, number, F_DUPFD_CLOEXEC, 0))
                   ? RENDEZVOUS_MEMBER
                   : RENDEZVOUS_RETRY;
    else if (listener && bind(number, address, size) == 0 && listen(number, BACKLOG) == 0)
        return RENDEZVOUS_LEADER;
    else if (errno == EADDRINUSE)
        role = RENDEZVOUS_RETRY;
    descriptor_close(opened);
    return role;
}
