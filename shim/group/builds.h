// The builds whose addresses a member leaves without names in its archive, so that its exit reads
// no symbols. The leader names them if anyone asks.
//
// The member first offers each build, and names for itself any that is declined. The leader accepts
// a build that it has loaded too. It accepts another only if it can open that build at the member's
// path, and it tries that only for a member of its own user.
#pragma once

#include "encoder/profile.h"
#include "shim/group/channel.h"
#include "shim/process/modules.h"

enum { BUILDS_PATH_SIZE = 456 };

struct builds_offer {
    uint64_t address_hint; // where the member has it, as its relatives do
    uint64_t id_size;
    uint8_t id[MODULE_BUILD_ID_MAX];
    char path[BUILDS_PATH_SIZE];
};

// In a member. True if the leader has accepted this module's build by the deadline.
SERVER_ONLY bool builds_offer(const struct module *module, int64_t deadline);

// In the leader: answers an offer, which is not trusted, and adds it to `accepted` if it is.
SERVER_ONLY void builds_on_offer(struct channel *channel, const struct channel_frame *message,
                                 struct buffer *accepted);

// A profile from archive_answer, or NULL, with the offers that were accepted from its process.
struct builds_profile {
    struct profile *profile;
    struct buffer accepted;
};

// Names the locations that have no lines, in place, so the profiles are then fit only to be merged.
// They are named together, since processes often share a build. False if there was no memory.
SERVER_ONLY bool builds_name(const struct builds_profile *profiles, size_t count);
