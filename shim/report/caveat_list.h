// The one list of this process's caveats: those that base/caveats.h has kept, and those that a
// quick look finds now.
#pragma once

#include "encoder/profile.h"
#include "shim/base/caveats.h"
#include "shim/base/memory/arena.h"

// What a user can do about a caveat. The index opens with those that have a remedy, each with a
// link.
enum caveat_remedy {
    REMEDY_NONE,
    REMEDY_THREAD_DUMP,
    REMEDY_MEMORY_REPORT,
    REMEDY_CPU_PROFILE,
    REMEDY_LOWER_RATE,
    REMEDIES,
};

struct caveat {
    const char *text;
    enum caveat_remedy remedy;
};

// Start one as `{.arena = arena}`.
struct caveat_list {
    struct arena *arena;
    struct caveat *items;
    size_t count, capacity;
};

// Does nothing if `text` is NULL.
SERVER_ONLY void caveat_list_add(struct caveat_list *list, enum caveat_remedy remedy,
                                 const char *text);

// Appends the caveats of one topic.
SERVER_ONLY void caveat_list_find(struct caveat_list *list, enum caveat_topic topic);

// Adds to a profile's comments the caveats of its topic, and those of every profile.
SERVER_ONLY void caveat_list_comment(struct profile *profile, enum caveat_topic topic);
