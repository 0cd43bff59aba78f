#include "shim/server/socket_owner.h"

#include "shim/base/io/file.h"
#include "shim/process/preflight.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LOOPBACK_INTERFACE = 1, USUAL_OVERFLOW_ID = 65534 };

#define NO_USER ((uid_t)-1)

// A read of /proc/net/tcp can miss a socket if another closes meanwhile, so we try again.
enum { MAX_SCANS = 3 };

struct search {
    struct sockaddr_in ours, theirs;
    char ends[96]; // as the list being read would show them
    bool is_found;
    bool is_open; // a closed socket has no inode, and may be listed as root's
    uid_t user;
};

// One look-up, however many sockets there are. It is not tried under a seccomp filter, which may
// kill a process that opens a netlink socket.
static void ask_netlink(struct search *search) {
    struct descriptor link;
    if (preflight_has_filter() ||
        !descriptor_adopt(&link, socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)))
        return;
    struct {
        struct nlmsghdr head;
        struct inet_diag_req_v2 body;
    } question = {
        {.nlmsg_len = sizeof question,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_INET, // which also finds an IPv6 socket with a mapped address
         .sdiag_protocol = IPPROTO_TCP,
         .id = {.idiag_sport = search->theirs.sin_port,
                .idiag_dport = search->ours.sin_port,
                .idiag_src = {search->theirs.sin_addr.s_addr},
                .idiag_dst = {search->ours.sin_addr.s_addr},
                .idiag_if = LOOPBACK_INTERFACE,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    struct {
        struct nlmsghdr head;
        struct inet_diag_msg body;
    } answer = {0};
    int number = descriptor_number(&link);
    // Where there is no such connection, the kernel may answer with a listener on that port.
    if (KERNEL_ERRNO(sendto, number, &question, sizeof question, MSG_DONTWAIT) == sizeof question &&
        KERNEL_ERRNO(recvfrom, number, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
        answer.head.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
        answer.body.id.idiag_dport == search->ours.sin_port) {
        search->is_found = true;
        search->is_open = answer.body.idiag_inode != 0;
        search->user = answer.body.idiag_uid;
    }
    descriptor_close(&link);
}

static const char *skip_fields(const char *text, int count) {
    while (count-- > 0) {
        text += strspn(text, " ");
        text += strcspn(text, " ");
    }
    return text;
}

// After the two ends come the state, the queues, the timer, retransmits, uid, timeout and inode.
static void visit_socket(const char *line, void *context) {
    struct search *search = context;
    const char *ends = search->is_open ? NULL : strstr(line, search->ends);
    if (!ends)
        return;
    const char *rest = ends + strlen(search->ends);
    search->is_found = true;
    search->user = (uid_t)strtoul(skip_fields(rest, 4), NULL, 10);
    search->is_open = strtoull(skip_fields(rest, 6), NULL, 10) != 0;
}

// False, with errno, if the list can't be read. `prefix` goes before each IPv4 address.
static bool scan(struct search *search, const char *list, const char *prefix) {
    snprintf(search->ends, sizeof search->ends, ": %s%08X:%04X %s%08X:%04X ", prefix,
             search->theirs.sin_addr.s_addr, ntohs(search->theirs.sin_port), prefix,
             search->ours.sin_addr.s_addr, ntohs(search->ours.sin_port));
    return file_each_line(file_of_thread(list).path, visit_socket, search);
}

static bool is_shortage(int error) {
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == EBADF;
}

enum socket_owner socket_owner_of_peer(struct connection *connection, uid_t *user) {
    struct search search = {0};
    int number = descriptor_number(connection_socket(connection));
    if (getsockname(number, (struct sockaddr *)&search.ours, &(socklen_t){sizeof search.ours}) ||
        getpeername(number, (struct sockaddr *)&search.theirs, &(socklen_t){sizeof search.theirs}))
        return connection_has_hung_up(connection) ? SOCKET_OWNER_GONE : SOCKET_OWNER_HIDDEN;
    ask_netlink(&search);

    char mapped[sizeof "0000000000000000FFFF0000"];
    snprintf(mapped, sizeof mapped, "%016X%08X", 0, htonl(0xffff));
    for (int i = 0; i < MAX_SCANS && !search.is_found; i++) {
        if (!scan(&search, "net/tcp", ""))
            return is_shortage(errno) ? SOCKET_OWNER_RETRY : SOCKET_OWNER_HIDDEN;
        if (!search.is_found && !scan(&search, "net/tcp6", mapped) && is_shortage(errno))
            return SOCKET_OWNER_RETRY;
    }
    *user = search.user;
    if (search.is_open)
        return SOCKET_OWNER_SHOWN;
    return search.is_found || connection_has_hung_up(connection) ? SOCKET_OWNER_GONE
                                                                 : SOCKET_OWNER_HIDDEN;
}

// A line has the first id inside, the first outside, and a count.
static void visit_range(const char *line, void *root) {
    if (strtoul(skip_fields(line, 1), NULL, 10) == 0)
        *(uid_t *)root = (uid_t)strtoul(line, NULL, 10);
}

static uid_t overflow_id(void) {
    char text[16];
    return file_read_text("/proc/sys/kernel/overflowuid", text, sizeof text)
               ? (uid_t)strtoul(text, NULL, 10)
               : USUAL_OVERFLOW_ID;
}

uid_t socket_owner_outer_root(void) {
    static uid_t known = USUAL_OVERFLOW_ID;
    uid_t root = NO_USER;
    if (file_each_line("/proc/self/uid_map", visit_range, &root))
        known = root == NO_USER ? overflow_id() : root;
    else if (errno == ENOENT && access("/proc/self/status", F_OK) == 0)
        known = 0; // this kernel has no user namespaces
    return known;
}
