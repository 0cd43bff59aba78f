#include "shim/base/io/fd_handoff.h"

#include "shim/base/arch.h"
#include "shim/base/io/descriptor.h"
#include "shim/base/local.h"

#include <stdalign.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

// The kernel's limit for one message.
enum { MAX_IN_A_BATCH = 253 };

// Anyone can send to the socket, so a batch begins with a number that only we know.
struct batch {
    uint64_t ticket;
    struct descriptor *descriptors[MAX_IN_A_BATCH];
};

struct message {
    struct batch batch;
    struct iovec vector;
    struct msghdr header;
    alignas(struct cmsghdr) char control[CMSG_SPACE(MAX_IN_A_BATCH * sizeof(int))];
};

static struct {
    int socket;
    struct sockaddr_un address;
    socklen_t address_size;
    uint64_t ticket;
} carrier = {.socket = -1};

static SERVER_STATE bool has_chosen_table;

static void prepare(struct message *message) {
    memset(message, 0, sizeof *message);
    message->vector = (struct iovec){&message->batch, sizeof message->batch};
    message->header.msg_iov = &message->vector;
    message->header.msg_iovlen = 1;
    message->header.msg_control = message->control;
    message->header.msg_controllen = sizeof message->control;
}

void fd_handoff_open(void) {
    if (descriptor_table_is_shared())
        return;
    long number = KERNEL(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    carrier.socket = number < 0 ? -1 : (int)number;
    carrier.address = (struct sockaddr_un){.sun_family = AF_UNIX};
    carrier.address_size = sizeof carrier.address;
    carrier.ticket = local_random();
    // Given no name, the kernel picks an abstract one.
    KERNEL(bind, carrier.socket, &carrier.address, sizeof carrier.address.sun_family);
    KERNEL(getsockname, carrier.socket, &carrier.address, &carrier.address_size);
}

// Sends descriptors from `next` on, and returns the first that did not fit.
static struct descriptor *put_batch(long sender, struct descriptor *next) {
    struct message message;
    prepare(&message);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
    size_t count = 0;
    for (; next && count < MAX_IN_A_BATCH; next = next->next) {
        if (next->number < 0)
            continue;
        memcpy(CMSG_DATA(rights) + count * sizeof(int), &next->number, sizeof(int));
        message.batch.descriptors[count++] = next;
    }
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(count * sizeof(int));
    message.batch.ticket = carrier.ticket;
    message.header.msg_controllen = CMSG_SPACE(count * sizeof(int));
    message.header.msg_name = &carrier.address;
    message.header.msg_namelen = carrier.address_size;
    KERNEL(sendmsg, sender, &message.header, MSG_DONTWAIT);
    return next;
}

void fd_handoff_put(bool kept) {
    if (kept && descriptor_table_is_shared())
        return;
    long sender = kept ? KERNEL(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    for (struct descriptor *next = descriptor_first(); next && sender >= 0;)
        next = put_batch(sender, next);
    for (struct descriptor *next = descriptor_first(); next; next = next->next)
        descriptor_lose(next);
}

static bool take_batch(void) {
    struct message message;
    prepare(&message);
    if (KERNEL(recvmsg, carrier.socket, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
        return false;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
    size_t count = rights ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    for (size_t i = 0; i < count; i++) {
        int number;
        memcpy(&number, CMSG_DATA(rights) + i * sizeof(int), sizeof number);
        struct descriptor *owner = message.batch.descriptors[i];
        if (message.batch.ticket == carrier.ticket && owner && !descriptor_table_is_shared())
            owner->number = number;
        else
            KERNEL(close, number);
    }
    return true;
}

void fd_handoff_take(void) {
    if (has_chosen_table && descriptor_table_is_shared())
        return;
    has_chosen_table = true;
    bool is_private = descriptor_leave_host_table(carrier.socket);
    while (carrier.socket >= 0 && take_batch())
        ;
    if (is_private && carrier.socket >= 0)
        KERNEL(close, carrier.socket);
}

void fd_handoff_close(void) {
    if (carrier.socket >= 0)
        KERNEL(close, carrier.socket);
    carrier.socket = -1;
}
