#include "shim/group/give_way.h"

#include "shim/base/arch.h"
#include "shim/base/caveats.h"
#include "shim/group/member.h"
#include "shim/process/threads/server_thread.h"
#include "shim/process/threads/thread_limit.h"

static const char GAVE_WAY[] =
    "The limit on processes and threads (ulimit -u, or the cgroup's pids.max) has been reached, so "
    "some processes have ended pprofshim's thread, and may be missing.";

// RLIMIT_NPROC counts by user, so a process of the asker's user is preferred. The roster has
// the youngest first.
static bool dismiss_member(const struct member *asker, uid_t user) {
    struct member *chosen = NULL;
    for (struct member *member = roster_first(); member; member = member->next)
        if (member != asker && member->is_admitted && !member->is_dismissed &&
            (!chosen || (chosen->channel.peer.uid != user && member->channel.peer.uid == user)))
            chosen = member;
    if (!chosen)
        return false;
    chosen->is_dismissed = true;
    channel_send(&chosen->channel, CHANNEL_GIVE_WAY, 0, NULL, 0);
    caveats_add(CAVEAT_EVERY_PROFILE, GAVE_WAY);
    return true;
}

void give_way_ask_group(void) {
    if (dismiss_member(NULL, (uid_t)KERNEL(geteuid)) ||
        member_tell_leader(CHANNEL_NEED_THREAD, 0, NULL, 0))
        thread_limit_note_asked();
}

// A member of another user must not be able to close the port.
void give_way_for(const struct member *asker) {
    uid_t user = asker->channel.peer.uid;
    if (!dismiss_member(asker, user) && user == (uid_t)KERNEL(geteuid))
        server_thread_leave_for_host();
}
