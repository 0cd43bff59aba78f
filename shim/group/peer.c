#include "shim/group/peer.h"

#include "shim/base/io/file.h"
#include "shim/base/io/task.h"
#include "shim/group/roster.h"
#include "shim/process/self.h"

#include <poll.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_GENERATIONS = 64 };

// What the kernel calls every user who has no number in our user namespace.
enum { UNMAPPED_USER = 65534 };

#define FIRST_MESSAGE_TIMEOUT (3 * SECOND)

struct status {
    pid_t pid, parent;
    uid_t user; // the effective one
};

struct ucred peer_credentials(struct descriptor *socket) {
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(descriptor_number(socket), SOL_SOCKET, SO_PEERCRED, &peer,
               &(socklen_t){sizeof peer});
    return peer;
}

// Older releases of gVisor answer SO_PEERCRED with the caller's own ids. Those that come with a
// message are true there.
struct ucred peer_identify(struct channel *channel) {
    channel->peer = peer_credentials(&channel->socket);
    if (channel->peer.pid != self.id)
        return channel->peer;
    channel->peer = (struct ucred){.uid = (uid_t)-1};
    char byte;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    task_wait(&channel->socket, POLLIN, clock_now() + FIRST_MESSAGE_TIMEOUT);
    if (KERNEL_ERRNO(recvmsg, descriptor_number(&channel->socket), &message,
                     MSG_PEEK | MSG_DONTWAIT) == 1) {
        const struct cmsghdr *found = CMSG_FIRSTHDR(&message);
        if (found && found->cmsg_type == SCM_CREDENTIALS)
            memcpy(&channel->peer, CMSG_DATA(found), sizeof channel->peer);
    }
    return channel->peer;
}

static long read_field(const char *text, const char *name, int column) {
    const char *found = strstr(text, name);
    if (!found)
        return -1;
    char *next;
    long value = strtol(found + strlen(name), &next, 10);
    while (column-- > 0)
        value = strtol(next, &next, 10);
    return value;
}

// Of this process if `pid` is 0. All -1 if it can't be read.
static struct status read_status(pid_t pid) {
    char path[sizeof "/proc/-2147483648/status"] = "/proc/self/status", text[512] = "";
    if (pid)
        snprintf(path, sizeof path, "/proc/%d/status", pid);
    file_read_text(path, text, sizeof text);
    return (struct status){(pid_t)read_field(text, "\nPid:", 0),
                           (pid_t)read_field(text, "\nPPid:", 0),
                           (uid_t)read_field(text, "\nUid:", 1)};
}

static bool is_in_group(pid_t pid) {
    for (struct member *member = roster_first(); member; member = member->next)
        if (member->is_admitted && member->channel.peer.pid == pid)
            return true;
    return pid == self.id;
}

static bool maps_every_user(void) {
    char map[128];
    return file_read_text("/proc/self/uid_map", map, sizeof map) && strstr(map, " 4294967295");
}

// UNMAPPED_USER could be any user. Being allowed to signal the peer then shows that it is ours.
static bool is_own_user(struct ucred peer) {
    return peer.uid == (uid_t)KERNEL(geteuid) &&
           (peer.uid != UNMAPPED_USER || maps_every_user() ||
            (peer.pid > 0 && KERNEL(tgkill, peer.pid, peer.pid, 0) == 0));
}

bool peer_is_still_own_user(struct ucred peer) {
    // /proc may be of another namespace.
    if (peer.pid <= 0 || read_status(0).pid != self.id)
        return false;
    struct ucred now = {peer.pid, .uid = read_status(peer.pid).user};
    return (peer.uid == 0 || peer.uid == now.uid) && is_own_user(now);
}

bool peer_is_related(struct ucred peer) {
    if (is_own_user(peer))
        return true;
    // /proc may be of another namespace, and the peer's pid may have passed to another process.
    struct status ours = read_status(0), theirs = read_status(peer.pid);
    if (peer.pid <= 0 || ours.pid != self.id || theirs.pid != peer.pid || theirs.user != peer.uid)
        return false;
    for (int i = 0; i < MAX_GENERATIONS && ours.parent > 0; i++, ours = read_status(ours.parent))
        if (ours.parent == peer.pid)
            return true;
    for (int i = 0; i < MAX_GENERATIONS && theirs.parent > 0;
         i++, theirs = read_status(theirs.parent))
        if (is_in_group(theirs.parent))
            return true;
    return false;
}

bool peer_is_trusted(struct ucred peer) {
    return peer.uid == 0 || peer_is_related(peer);
}
