#include "shim/group/leader.h"

#include "shim/base/memory/pages.h"
#include "shim/group/admission.h"
#include "shim/group/departed.h"
#include "shim/group/gather.h"
#include "shim/group/give_way.h"
#include "shim/group/names_queue.h"
#include "shim/group/peer.h"

#include <errno.h>
#include <poll.h>
#include <sys/resource.h>

#define SHORTAGE_PAUSE (50 * MILLISECOND)

enum { MAX_MEMBERS = 4096, MAX_STRANGERS = 64 };

static SERVER_STATE size_t member_count, stranger_count;

static bool admit(struct member *member) {
    if (peer_is_trusted(peer_identify(&member->channel)))
        return admission_grant(member, true);
    bool is_granted = ++stranger_count <= MAX_STRANGERS && admission_grant(member, false);
    stranger_count--;
    return is_granted;
}

static void discard(struct member *member) {
    channel_close(&member->channel);
    pages_unmap(member, sizeof *member);
}

static void attend(void *argument) {
    struct member *member = argument;
    if (admit(member)) {
        member->is_admitted = true;
        gather_on_join(member);
        for (struct channel_frame message;
             channel_receive(&member->channel, &message, NEVER) && message.kind >= CHANNEL_PART;
             task_pace()) {
            if (message.kind == CHANNEL_NEED_THREAD)
                give_way_for(member);
            else if (message.kind == CHANNEL_NEED_NAMES)
                names_queue_add(member, &message);
            else if (message.kind == CHANNEL_OFFER_BUILD)
                departed_on_offer(member, &message);
            else if (message.kind == CHANNEL_ARCHIVE || message.kind == CHANNEL_STALLS)
                departed_on_frame(member, &message);
            else
                gather_on_frame(member, &message);
        }
        gather_on_leave(member);
        departed_on_leave(member);
    }
    roster_remove(member);
    member_count--;
    discard(member);
}

// Members may take 3/4 of the descriptors, or 1/4 if our thread shares its table with the host.
static bool may_accept(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return member_count < MAX_MEMBERS &&
           member_count < limit.rlim_cur / 4 * (descriptor_table_is_shared() ? 1 : 3);
}

// False if descriptors or memory have run out.
static bool accept_member(struct descriptor *rendezvous) {
    struct member *member = may_accept() ? pages_map(sizeof *member, PAGES_NOT_INHERITED) : NULL;
    if (!member)
        return false;
    bool is_open =
        channel_open(&member->channel, (int)KERNEL_ERRNO(accept4, descriptor_number(rendezvous),
                                                         NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (is_open && task_start_small(attend, member)) {
        roster_add(member);
        member_count++;
        return true;
    }
    bool was_nobody = !is_open && errno == EAGAIN;
    discard(member);
    return was_nobody;
}

void leader_run(struct descriptor *rendezvous) {
    while (descriptor_number(rendezvous) >= 0) {
        if (task_wait(rendezvous, POLLIN, NEVER) && descriptor_number(rendezvous) >= 0) {
            roster_is_full = !accept_member(rendezvous);
            if (roster_is_full)
                task_pause(clock_now() + SHORTAGE_PAUSE);
        }
    }
    for (struct member *member = roster_first(); member; member = member->next)
        descriptor_lose(&member->channel.socket);
}
