// The programs and libraries whose addresses the collector names, once each and at the end. It
// keeps them open until then, since a build deletes some of the programs that it runs.
#pragma once

#include "shim/group/channel.h"
#include "shim/output/tree/link.h"

// In the process that has loaded the module. False if it can't be offered.
SERVER_ONLY bool binaries_describe(const struct module *module, struct link_offer *offer);

// Takes a struct link_offer, which is not trusted. False if the process must name that file
// itself. A new file is opened only for a process of the collector's own user.
SERVER_ONLY bool binaries_accept(const struct channel_frame *offer, struct ucred peer);

// Names the locations that have no lines, in place. The profiles share one time limit, and any may
// be NULL.
SERVER_ONLY void binaries_name(struct profile *const *profiles, size_t count);
